"""Find the pictures that an index of format 1 holds otherwise than they would be stored today."""

from collections.abc import Iterator
from functools import cache

from lookalike.core.folders import Folders
from lookalike.indexing.writer import Writer
from lookalike.interfaces.feature import Feature
from lookalike.pictures.reader import differs_from_format_1
from lookalike.store.mapped import Content
from lookalike.store.segment import OWNER, ROWS, Pyramids


def outdated(writer: Writer, feature: Feature, folders: Folders) -> Iterator[Content]:
    """Yield the contents whose pyramids have other shapes, or whose files were misread."""
    misread = cache(differs_from_format_1)
    for segment in writer.segments:
        cells = segment.bundles.get(feature.name)
        if not isinstance(cells, Pyramids):
            continue
        for file, picture in segment.pages.values():
            content, _, size = segment.headers[picture]
            stored = cells.levels[cells.levels_of(picture), ROWS:OWNER].tolist()
            reshaped = list(map(tuple, stored)) != feature.traits.shapes(*size, content.min_size)
            if reshaped or misread(folders / file.name):
                yield content
