"""Keep each catalogue row with its picture, through renames, edits and fresh starts."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from lookalike.core.errors import DamageError
from lookalike.core.folders import Folders
from lookalike.indexing.keys import match
from lookalike.store.catalogue import NO_ROW, Catalogue, follow, write_links
from lookalike.store.contents import Page, pages_of
from lookalike.store.manifest import Manifest


def relink(root: Path, manifest: Manifest, folders: Folders) -> Iterator[str]:
    """Link the manifest's catalogue to the pages that it has now. Yield a line if it is lost."""
    try:
        catalogue = Catalogue(root, manifest)
        catalogue.check()
    except DamageError as error:
        manifest.catalogue = manifest.links = None
        yield str(error)
        return
    if catalogue.is_linked:
        return
    pages = [page for segment in manifest.segments for page in pages_of(root, segment)]
    known = catalogue.links()
    rows, gone = follow(known, pages)
    links = dict(zip(pages, rows, strict=True))
    if new := [page for page, row in links.items() if row == NO_ROW and page not in known]:
        named = dict(zip(pages, match(catalogue.keys(), pages, folders).rows, strict=True))
        holders = defaultdict[int, list[Page]](list)
        for page, row in (links | gone).items():
            holders[row].append(page)
        for page in new:
            # A row that has followed its picture is not for the next file to take that name.
            row = named[page]
            if row != NO_ROW and all(
                named.get(each) == row or page.name.endswith(f"/{each.name}")
                for each in holders[row][:1]
            ):
                links[page] = row
    manifest.links = write_links(root, manifest, links | gone)
