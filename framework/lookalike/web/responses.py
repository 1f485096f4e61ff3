"""What the JSON API says about pictures, hits and the index."""

import json
from base64 import b64encode
from typing import Any

from lookalike import formats
from lookalike.core.hits import Hit
from lookalike.core.marks import SAME_MATCH
from lookalike.formats.tables import link_of, record, whole_box
from lookalike.output.names import printable
from lookalike.search.settings import Settings
from lookalike.web import previews, requests, uploads
from lookalike.web.collection import Collection, Entry
from lookalike.web.service import Found, SearchService

Json = dict[str, Any]

BUG = "Something went wrong. The terminal that runs `lookalike serve` has the details."
_MOST_NOTES = 3
_MOST_SUGGESTED = 300
QUICK_SCAN = 10_000
"""Pictures, times angles, from which the page shows the matchers' hits before the scan's."""


def picture(entry: Entry) -> Json:
    """Describe one page of one file."""
    width, height = entry.size
    where = {"name": printable(entry.file.name), "page": entry.page, "pages": entry.pages}
    return {"id": entry.id, **where, "width": width, "height": height}


def results(found: list[Found], notes: list[str], jpegs: dict[str, bytes | None]) -> Json:
    """Describe a search's outcome. Previews that come with it spare the client a round trip."""
    return {
        "hits": list(map(_listed, found)),
        "notes": list(map(printable, notes)),
        "previews": {id: b64encode(data).decode() for id, data in jpegs.items() if data},
    }


def _listed(found: Found) -> Json:
    more = {
        "weak": found.weak,
        "duplicates": list(map(printable, found.hit.duplicates)),
        "copies": list(map(picture, found.copies)),
    }
    return hit(found.entry, found.hit) | {key: value for key, value in more.items() if value}


def hit(entry: Entry, found: Hit) -> Json:
    """Describe a hit, and the picture that it is in."""
    row = record(found)
    how = {
        key: row[key] for key in ("score", "mirrored", "angle", "verified", "corners", "confidence")
    }
    if found.fields:
        links = {name: text for name, text in found.fields.items() if link_of(text)}
        how |= {"fields": found.fields, "links": links}
    return picture(entry) | {"box": whole_box(found)} | how


def outline(found: Hit) -> Json:
    """Describe where a hit's object is."""
    return {"box": whole_box(found), "mask": found.mask and found.mask.pieces}


def progress(report: tuple[str | None, int, int]) -> Json:
    """Describe how far a job has got."""
    return dict(zip(("stage", "done", "total"), report, strict=True))


def first_notes(notes: list[str]) -> str:
    """Return a JSON list that is short and plain enough for a header."""
    more = [f"And {len(notes) - _MOST_NOTES:,} more."] if len(notes) > _MOST_NOTES else []
    return json.dumps([printable(note)[:400] for note in notes[:_MOST_NOTES]] + more)


def filters(now: Collection) -> Json:
    """List the folders and the catalogue's columns, with texts to suggest."""
    columns = []
    if catalogue := now.catalogue:
        for column in catalogue.columns:
            values = catalogue.values(column)[1:] if column.texts <= _MOST_SUGGESTED else []
            columns.append({"name": column.name, "kind": column.kind, "values": values})
    return {"folders": now.subfolders[:_MOST_SUGGESTED], "columns": columns}


def collection(now: Collection) -> Json:
    """Describe what the index holds at present."""
    name = printable(
        " + ".join(k or path.name or str(path) for k, path in now.folders.paths.items())
    )
    return {"name": name, "pictures": len(now.entries), "version": now.version}


def choices(service: SearchService) -> Json:
    """List the plugins, formats, defaults and limits."""
    registry, defaults = service.index.registry, Settings()
    plugins = {
        f"{kind}s": [
            {"name": offer.plugin.name, "package": offer.package, "summary": offer.summary}
            for offer in registry.offers()
            if offer.plugin.kind == kind
        ]
        for kind in ("model", "searcher")
    }
    return plugins | {
        "problems": list(map(printable, registry.problems())),
        "using": service.index.snapshots.read(lambda components: components.names()),
        "matchers": service.matchers(),
        "pictures": len(service.index),
        "formats": formats.FORMATS,
        "defaults": {key: getattr(defaults, key) for key in ("model", "searcher", "top", "mirror")},
        "limits": {
            "top": requests.MOST_PICTURES,
            "marks": requests.MOST_MARKS,
            "side": requests.MOST_SIDE,
            "upload": uploads.MOST_BYTES,
            "quick_scan": QUICK_SCAN,
            "same_match": SAME_MATCH,
            "preview": previews.SIDES["preview"],
        },
    }
