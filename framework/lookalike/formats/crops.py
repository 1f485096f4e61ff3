"""Hits as a folder of cut-out pictures."""

from PIL import Image

from lookalike.core.hits import Hit, Hits
from lookalike.formats.originals import by_picture, each_original, encoded, original
from lookalike.formats.tables import COLUMNS, csv_rows, field_columns, record
from lookalike.output.names import distinct, slug
from lookalike.output.writer import Files


def crops(hits: Hits, notes: list[str]) -> Files:
    """Yield a folder a query of full-resolution PNGs, and a table that says where each is from."""
    names, cut = dict[Hit, str](), set[Hit]()
    folders = distinct([slug(query) for query in hits.queries])
    for folder, ranked in zip(folders, hits.by_query().values(), strict=True):
        digits = max(3, len(str(len(ranked))))
        for rank, hit in enumerate(ranked, 1):
            names.setdefault(hit, f"{folder}/{rank:0{digits}}_{slug(hit.path.stem)}.png")
    for found, pictures in each_original(by_picture(names), _cut, notes):
        cut.update(found)
        yield from zip((names[hit] for hit in found), pictures, strict=True)
    rows = (record(hit) | {"crop": name if hit in cut else ""} for hit, name in names.items())
    yield "hits.csv", csv_rows((*COLUMNS, "crop", *field_columns(hits)), rows)


def _cut(found: list[Hit]) -> list[bytes]:
    picture = original(found[0], parts=[hit.box for hit in found]).squared()
    boxes = (map(round, picture.in_pixels(hit.box).corners) for hit in found)
    parts = (picture.pixels[top:bottom, left:right] for left, top, right, bottom in boxes)
    return [encoded(Image.fromarray(part), "PNG", compress_level=1) for part in parts]
