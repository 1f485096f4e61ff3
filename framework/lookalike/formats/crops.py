"""Hits as a folder of cut-out pictures."""

from PIL import Image

from lookalike.core.hits import Hit, Hits
from lookalike.formats.originals import encoded, from_originals
from lookalike.formats.tables import COLUMNS, csv_rows, record, whole_box
from lookalike.output.names import distinct, slug
from lookalike.pictures.reader import Picture


def crops(hits: Hits) -> tuple[dict[str, bytes], list[str]]:
    """Return a folder a query of full-resolution PNGs, and a table that says where each is from."""
    cut, notes = from_originals(hits, lambda _: 1, _crop)
    files, rows = {}, []
    folders = distinct([slug(query) for query in hits.queries])
    for folder, found in zip(folders, hits.by_query().values(), strict=True):
        digits = max(3, len(str(len(found))))
        for rank, hit in enumerate(found, 1):
            name = f"{folder}/{rank:0{digits}}_{slug(hit.path.stem)}.png" if hit in cut else ""
            if name:
                files[name] = cut[hit]
            rows.append(record(hit) | {"crop": name})
    return files | {"hits.csv": csv_rows((*COLUMNS, "crop"), rows)}, notes


def _crop(hit: Hit, picture: Picture) -> bytes:
    x, y, width, height = whole_box(hit)
    image = Image.fromarray(picture.pixels[y : y + height, x : x + width])
    return encoded(image, "PNG", compress_level=1)
