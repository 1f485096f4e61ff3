"""Hits as one HTML page that needs no other file, no network and no script."""

import base64
from collections.abc import Mapping
from importlib import resources
from typing import NamedTuple

import jinja2
from PIL import Image

from lookalike.core.boxes import Box
from lookalike.core.hits import Hits
from lookalike.formats.citation import record_of
from lookalike.formats.originals import Closeup, encoded, fitted, views
from lookalike.formats.record import MARKER
from lookalike.formats.tables import count_matches, link_of, remarks, whole_box
from lookalike.output.names import printable

_FRAME = 480, 360


class _Tile(NamedTuple):
    address: str
    width: float
    """As a percentage of the frame's."""
    box: Box
    """In percentages of the view."""
    points: str
    """Likewise, the corners of a turned hit."""


def html_page(hits: Hits, examples: Mapping[str, Image.Image], notes: list[str]) -> bytes:
    """Return the page. It is made to be passed on, so it holds no absolute path."""
    shown = views(hits, _FRAME, _tile, notes)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        printable=printable,
        matches=count_matches,
        remarks=remarks,
        link=link_of,
        whole_box=whole_box,
    )
    source = (resources.files("lookalike.formats") / "page.html").read_text(encoding="utf-8")
    page = environment.from_string(source).render(
        total=len(hits),
        groups=hits.by_query(),
        views=shown,
        record=hits.provenance and record_of(hits, notes),
        marker=MARKER,
        examples={query: _address(fitted(image, _FRAME)) for query, image in examples.items()},
    )
    return page.encode()


def _tile(view: Closeup) -> _Tile:
    across, down = 100 / view.image.width, 100 / view.image.height
    points = " ".join(f"{x * across:.2f},{y * down:.2f}" for x, y in view.corners)
    width = 100 * view.image.width / _FRAME[0]
    return _Tile(_address(view.image), width, view.box.scaled(across, down), points)


def _address(image: Image.Image) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encoded(image, "JPEG", quality=82)).decode()
