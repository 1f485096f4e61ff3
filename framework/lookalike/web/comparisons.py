"""Hits laid on their queries, kept for as long as the user may zoom into them."""

import threading
from base64 import b64encode

from cachetools import LRUCache, cached
from PIL import Image

from lookalike.comparison.pair import Comparison
from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.core.hits import Hit
from lookalike.core.queries import Example
from lookalike.formats.originals import encoded
from lookalike.web.requests import SearchRequest
from lookalike.web.responses import Json
from lookalike.web.service import SearchService

_KEPT = 4


def compared(service: SearchService, search: SearchRequest, region: Box | None, side: int) -> Json:
    """Describe a search's box, its one hit and their difference, no finer than the originals.

    region : in pixels of the box as the finer original has it, which are `width` and `height`
    """
    if search.id is None:
        raise LookalikeError("Words cannot be compared with a hit. Give an `id` and a `box`.")
    comparison = _registered(service.example(search.id, search.box), service.only_hit(search))
    box, zoom = comparison.box, comparison.zoom
    whole = Box(0, 0, round(box.width * zoom), round(box.height * zoom))
    region = region or whole
    x, y, width, height = region.scaled(box.width / whole.width, box.height / whole.height)
    overlay = comparison.render(
        (box.x + x, box.y + y, width, height), min(side, round(max(region[2:])))
    )
    jpegs = {
        name: encoded(Image.fromarray(getattr(overlay, name)), "JPEG", quality=95, subsampling=0)
        for name in ("query", "hit", "difference")
    }
    pictures = {name: b64encode(data).decode() for name, data in jpegs.items()}
    return {"width": whole.width, "height": whole.height, **pictures}


@cached(
    LRUCache(_KEPT),
    key=lambda query, hit: (query.image, query.content, query.page, str(query.box), hit),
    lock=threading.Lock(),
)
def _registered(query: Example, hit: Hit) -> Comparison:
    return Comparison(query, hit)
