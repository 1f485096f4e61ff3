"""Hits as one HTML page that needs no other file, no network and no script."""

import base64
from collections.abc import Mapping
from importlib import resources
from typing import NamedTuple

import jinja2
from PIL import Image

from lookalike.core.boxes import Box
from lookalike.core.hits import Hits
from lookalike.formats.originals import encoded, fitted, views
from lookalike.formats.tables import count_matches, remarks, whole_box
from lookalike.output.names import printable

_FRAME = 480, 360


class _View(NamedTuple):
    address: str
    width: float
    """As a percentage of the frame's."""
    box: Box
    """In percentages of the view."""


def html_page(hits: Hits, examples: Mapping[str, Image.Image]) -> tuple[bytes, list[str]]:
    """Return the page, and notes. It is made to be passed on, so it holds no absolute path."""
    shown, notes = views(hits, _FRAME, _view)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        printable=printable, matches=count_matches, remarks=remarks, whole_box=whole_box
    )
    source = (resources.files("lookalike.formats") / "page.html").read_text(encoding="utf-8")
    page = environment.from_string(source).render(
        total=len(hits),
        groups=hits.by_query(),
        views=shown,
        examples={query: _address(fitted(image, _FRAME)) for query, image in examples.items()},
    )
    return page.encode(), notes


def _view(image: Image.Image, box: Box) -> _View:
    percentages = box.scaled(100 / image.width, 100 / image.height)
    return _View(_address(image), 100 * image.width / _FRAME[0], percentages)


def _address(image: Image.Image) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encoded(image, "JPEG", quality=82)).decode()
