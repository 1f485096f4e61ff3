"""Read YOLO: a text file for each picture, in the layouts of ultralytics, darknet and labelImg."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import yaml

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError, PictureError
from lookalike.evaluation.sets.annotations import Annotations, originals
from lookalike.evaluation.sets.fields import blaming, bounds_of, label_of, lines_of
from lookalike.evaluation.sets.folders import (
    Finder,
    matching,
    picture_folder,
    purpose_of,
    spelt,
    split_folders,
    subfolders,
)
from lookalike.evaluation.sets.labelled import LabelledBox, LabelledSet, picture_name
from lookalike.pictures.formats import SUFFIXES
from lookalike.pictures.reader import open_pages

_CLASS_FILES = ("*.names", "classes.txt", "_darknet.labels", "labels/classes.txt")
_ROW = re.compile(rb"(\xef\xbb\xbf)?\s*\d[\d.]*([ \t]+[-\d.e]+){4}")


class Split(NamedTuple):
    """Where a split's pictures are said to be."""

    sources: list[Path]
    """Folders of pictures, or text files that list them."""
    config: dict[str, Any]
    """What data.yaml says, if there is one."""


def splits_of(path: Path) -> dict[str, Split]:
    """Return the splits that have labels."""
    root = path.parent if path.is_file() else path
    config = _config(path)
    if declared := {key: value for key, value in config.items() if value and purpose_of(key)}:
        base = str(config.get("path") or "")
        sources = {
            key: [_source(root, base, each) for each in _listed(value)]
            for key, value in declared.items()
        }
    else:
        sources = _usual_sources(root if config else path)
    splits = {
        name: Split(own, config)
        for name, own in sources.items()
        if any(file for source in own for _, file in _label_files(source, root))
    }
    if declared and not splits:
        first = next(iter(sources.values()))[0]
        raise LookalikeError(f"No split of {path} has labels. Check its paths, such as {first}.")
    return splits


def _usual_sources(root: Path) -> dict[str, list[Path]]:
    """Return where each split's pictures are, when no data.yaml says."""
    if lists := [file for file in matching(root, "*.txt") if _lists_pictures(file)]:
        return {file.stem: [file] for file in lists}
    if labels := subfolders(root, "labels"):
        pictures = next(iter(subfolders(root, "images")), root / "images")
        return {name: [pictures / name] for name in split_folders(labels[0])} or {"all": [pictures]}
    return {"all": [root]} if any(map(_has_rows, matching(root, "*.txt"))) else {}


def _config(path: Path) -> dict[str, Any]:
    """Return data.yaml, whatever it is called. All its values are text: `no` is a class's name."""
    named = [path] if path.is_file() and path.suffix.lower() in (".yaml", ".yml") else []
    configs = {}
    for file in named or list(matching(path, "data.y*ml")) or matching(path, "*.yaml", "*.yml"):
        with blaming(file):
            try:
                content = yaml.load(file.read_bytes(), yaml.BaseLoader)
            except yaml.YAMLError as error:
                raise ValueError(" ".join(str(error).split())) from None
            keys = set(content) if isinstance(content, dict) else set()
            if "names" in keys or ("nc" in keys and any(map(purpose_of, keys))):
                configs[file] = content | {"names": _numbered(content.get("names") or [])}
    if len(configs) > 1:
        raise LookalikeError(f"{path} holds {len(configs)} sets. Name one, such as {min(configs)}.")
    return next(iter(configs.values()), {})


def _numbered(names: Any) -> dict[int, str]:
    by_number = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(by_number, dict) or not all(isinstance(n, str) for n in by_number.values()):
        raise ValueError(f"names is a list or a mapping of texts; got {names!r}")
    return {int(number): name for number, name in by_number.items()}


def _listed(value: object) -> list[str]:
    return [str(each) for each in value] if isinstance(value, list) else [str(value)]


def _source(root: Path, base: str, name: str) -> Path:
    """Return what a path in data.yaml or a list means, now that the set is at `root`.

    Tools write the paths of the machine that they ran on, darknet's start with `data/` and
    Roboflow's with `../`. So if the whole path leads nowhere, its longest ending that does counts.
    """
    own = PurePosixPath(name.replace("\\", "/"))
    whole = base.replace("\\", "/") / own
    # `test/images` does not end in `images`, which may be another split's.
    least = 2 if purpose_of(whole.parent.name) and not purpose_of(whole.name) else 1
    endings = [Path(*whole.parts[-count:]) for count in range(len(whole.parts) - 1, least - 1, -1)]
    # A copy of a set reads its own pictures, though `path` names the original.
    order = [own, whole] if Path(base).is_absolute() else [whole]
    places = [Path(os.path.normpath(root / each)) for each in (*order, *endings)]
    return next((each for each in places if _is_there(each)), places[0])


def _is_there(source: Path) -> bool:
    """Sets are often exported without their pictures."""
    return source.exists() or _labels_for(source).exists()


def _labels_for(pictures: Path) -> Path:
    """Return the folder of a folder's labels: under `labels` in place of `images`, or itself."""
    for folder in (pictures, *pictures.parents):
        if folder.name.lower() in ("images", "jpegimages"):
            twins = (
                each / pictures.relative_to(folder) for each in subfolders(folder.parent, "labels")
            )
            return next((twin for twin in twins if twin.is_dir()), pictures)
    return pictures


def _head(file: Path) -> bytes:
    with blaming(file), file.open("rb") as opened:
        return opened.read(4096)


def _has_rows(file: Path) -> bool:
    return bool(_ROW.match(_head(file)))


def _lists_pictures(file: Path) -> bool:
    if not purpose_of(file.stem) and file.stem.lower() != "images":
        return False
    first = _head(file).decode(errors="replace").strip().partition("\n")[0].strip()
    return PurePosixPath(first).suffix.lower() in SUFFIXES


def _label_files(source: Path, root: Path) -> Iterator[tuple[Path, Path | None]]:
    """Yield where each picture should be, perhaps without its suffix, and its label file."""
    if not source.is_file():
        labels = _labels_for(source)
        for file in matching(labels, "**/*.txt"):
            yield source / file.relative_to(labels).with_suffix(""), file
        return
    folders: dict[str, tuple[Path, dict[str, Path]]] = {}
    for line in filter(None, lines_of(source)):
        parent, _, name = line.replace("\\", "/").rpartition("/")
        if parent not in folders:
            folder = _source(source.parent if line.startswith("./") else root, "", parent)
            files = matching(_labels_for(folder), "*.txt")
            folders[parent] = folder, {spelt(file.stem): file for file in files}
        folder, by_stem = folders[parent]
        yield folder / name, by_stem.get(spelt(PurePosixPath(name).stem))


def read(path: Path, splits: dict[str, Split], split: str, images: Path | None) -> LabelledSet:
    """Return a split. Boxes are shares of the upright picture, as ultralytics takes them."""
    root, (sources, config) = path.parent if path.is_file() else path, splits[split]
    for source in sources:
        if not _is_there(source):
            raise LookalikeError(f"{source} is part of the split {split!r}, and is not there.")
    pairs = sorted(
        {place: file for each in sources for place, file in _label_files(each, root)}.items()
    )
    wholes = [each for each in sources if not each.is_file()]
    common = Path(os.path.commonpath([*wholes, *(place.parent for place, _ in pairs)]))
    files = {place.relative_to(common).as_posix(): file for place, file in pairs}
    made_from = originals(root, images)
    if images:
        names = [*files, *(image for image, _ in made_from.values())]
        folder, find = picture_folder(images, [], split, names)
    else:
        folder, find = picture_folder(None, [common])
    classes, found = config.get("names") or _classes(root), Annotations()
    if not classes and not config and (useless := next(matching(root, "data.y*ml"), None)):
        raise LookalikeError(f"Malformed annotation in {useless}: it lacks 'names'.")
    for name, file in files.items():
        with blaming(file or sources[0]):
            original = find.page(made_from.get(file) if file else None)
            place = original or _picture(name, find, anywhere=bool(images))
        if not place:
            if not file or _has_rows(file) or not _head(file).strip():  # not classes.txt
                found.missing.append(name)
            continue
        try:
            if file and (rows := list(_rows(file, classes, "kpt_shape" in config))):
                found.boxes += _in_pixels(rows, folder, *place)
        except PictureError:  # without its size, its boxes have no place
            found.unreadable.add(picture_name(*place))
            continue
        with blaming(file or sources[0]):
            found.claim(*place, name)
    # A picture without a label file shows nothing, unless labels lie beside the pictures and no
    # data.yaml vouches for them: then nobody has looked at it yet.
    if not images:
        for whole in (each for each in wholes if config or _labels_for(each) != each):
            found.include(image for image in find.images if (common / image).is_relative_to(whole))
    return found.as_set(root, "yolo", folder, split, splits)


def _picture(name: str, find: Finder, anywhere: bool) -> tuple[str, int] | None:
    """Return a label file's picture. In the set's own folders, one further down is another."""
    image = find(name)
    return (image, 1) if image and (anywhere or image.count("/") == name.count("/")) else None


def _classes(root: Path) -> dict[int, str]:
    """Return the names by number, from the set's folder or, for part of a set, the one above."""
    is_part = purpose_of(root.name) or root.name.lower() in ("images", "data", "obj")
    for folder in [root, root.parent] if is_part else [root]:
        if names := folder != root and _config(folder).get("names"):
            return dict(names)
        for file in matching(folder, *_CLASS_FILES, "labels/*/classes.txt"):
            return {number: name for number, name in enumerate(lines_of(file)) if name}
    return {}


def _rows(file: Path, classes: dict[int, str], has_keypoints: bool) -> Iterator[tuple[str, Box]]:
    """Yield each label, and its box in shares of the picture. Without names, numbers serve."""
    for line, text in enumerate(lines_of(file), 1):
        if not text or text.startswith("#"):
            continue
        with blaming(file, f", line {line}"):
            number, *values = map(float, text.split())
            # An odd number out, at the end, is a confidence or a track.
            values = values[: 4 if has_keypoints else len(values) // 2 * 2]
            if len(values) < 4:
                raise ValueError(f"expected a class and at least four numbers; got {text!r}")
            if not all(-1 < value < 2 for value in values):
                raise ValueError(
                    f"places are shares of the picture, from 0 to 1; got {text[:80]!r}"
                )
            if not number.is_integer() or number < 0 or (classes and int(number) not in classes):
                raise ValueError(f"no class has the number {number:g}")
            x, y, width, height = values[:4]
            centred = Box(x - width / 2, y - height / 2, width, height)
            box = centred if len(values) == 4 else bounds_of(values)
            if 0 not in box[2:]:
                yield label_of(classes.get(int(number), int(number))), Box.of(box)


def _in_pixels(
    rows: list[tuple[str, Box]], folder: Path, image: str, page: int
) -> list[LabelledBox]:
    """Return the parts of the boxes that are inside their picture."""
    with open_pages(folder / image) as pages:
        size = pages.size(page)
    boxes = ((label, box.clipped(1, 1).scaled(*size)) for label, box in rows)
    return [
        LabelledBox(image, Box(*(round(side, 2) for side in box)), label, page=page)
        for label, box in boxes
        if min(box[2:]) >= 0.01
    ]
