"""The demo's collection: photographs that scikit-image and scikit-learn install."""

from pathlib import Path

from PIL import Image

from lookalike.api import Index
from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.core.locations import bundled
from lookalike.core.progress import Progress, silent
from lookalike.core.queries import Example, Query

_BUNDLED = {
    "scikit-image": (
        "astronaut.png", "brick.png", "camera.png", "chelsea.png", "clock_motion.png", "coffee.png",
        "coins.png", "grass.png", "hubble_deep_field.jpg", "moon.png", "motorcycle_right.png",
        "page.png", "retina.jpg", "rocket.jpg",
    ),
    "scikit-learn": ("china.jpg", "flower.jpg"),
}  # fmt: skip
_BADGE = Box(128, 342, 84, 88)


def sample_pictures() -> list[Path]:
    """Return the photographs where they are installed."""
    return [bundled(library, name) for library, names in _BUNDLED.items() for name in names]


def _collage() -> Image.Image:
    """Return a photograph with a small copy of the astronaut's badge in it, turned."""
    badge = Image.open(bundled("scikit-image", "astronaut.png")).crop(_BADGE.corners)
    badge = badge.convert("RGBA").rotate(125, Image.Resampling.BICUBIC, expand=True)
    with Image.open(bundled("scikit-image", "rocket.jpg")) as photograph:
        collage = photograph.resize((1280, 854))
    collage.paste(badge, (800, 200), badge)
    return collage


def build_demo(folder: Path, progress: Progress = silent) -> tuple[Index, list[Query]]:
    """Copy the photographs into a folder, and return their index and some queries."""
    pictures = folder / "pictures"
    try:
        pictures.mkdir(parents=True, exist_ok=True)
        for source in sample_pictures():
            if not (pictures / source.name).exists():
                (pictures / source.name).write_bytes(source.read_bytes())
        if not (pictures / "collage.png").exists():
            _collage().save(pictures / "collage.png")
    except OSError as error:
        raise LookalikeError(
            f"Cannot write to {folder}: {error.strerror}. Choose another with `folder=`."
        ) from error
    # The motorcycle is drawn on another photograph of it, which is not in the collection.
    queries = [
        Query([Example(pictures / "astronaut.png", _BADGE)], name="badge"),
        Query(
            [Example(bundled("scikit-image", "motorcycle_left.png"), (505, 265, 190, 190))],
            name="wheel",
        ),
        Query([Example(pictures / "coins.png", (301, 10, 68, 66))], name="coin"),
        Query([Example(pictures / "chelsea.png", (125, 75, 95, 80))], name="eye"),
    ]
    return Index.build(pictures, folder / "lookalike.zarr", progress=progress), queries
