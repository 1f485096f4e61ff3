"""What a Matcher promises."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from lookalike.core.arrays import Arrays, Doubles, Ints
from lookalike.core.candidates import CANDIDATE, poses_of
from lookalike.core.errors import LookalikeError
from lookalike.core.queries import PictureLike
from lookalike.indexing.describers import RowDescriber, are_rows
from lookalike.interfaces.matcher import Matcher
from lookalike.interfaces.plugin import shown
from lookalike.interfaces.registry import Registry
from lookalike.interfaces.searcher import Quota
from lookalike.pictures.reader import read_picture
from lookalike.search.originals import cutout_of
from lookalike.store.postings import InvertedFile, Source
from lookalike.store.rows import Rows
from lookalike.testing.pictures import QUERY, scene
from lookalike.testing.promises import (
    check_plugin,
    check_steady,
    promise,
    require,
    require_finite,
    require_same,
    shipped,
)
from lookalike.testing.testbed import QUERIES, Testbed

_QUOTA = Quota(3, 100)


def check_matcher(matcher: Matcher | str) -> None:
    """Raise `BrokenPromiseError` unless a matcher, or the installed one so named, is sound."""
    plugin = Registry().resolve(Matcher, matcher)
    check_plugin(plugin)
    sources: list[PictureLike] = [
        QUERY,
        scene(0),
        scene(1, (16, 16)),
        scene(2, (900, 16)),
        np.zeros((99, 99), np.uint8),
    ]
    with promise(plugin, "`scale` is above 0"):
        require(plugin.scale(640, 480) > 0, f"got {plugin.scale(640, 480)}")
    pictures = [read_picture(source, scale=plugin.scale) for source in sources]
    with promise(plugin, "`fit` returns a dict of numeric arrays"):
        vocabulary = plugin.fit(iter(pictures))
        require(all(each.dtype.kind in "buif" for each in vocabulary.values()), "got other arrays")
    with promise(
        plugin, "`describe` gives the same numeric columns, of one length, for any picture"
    ):
        described = [plugin.describe(picture, vocabulary, None) for picture in pictures]
        for columns in described:
            require(are_rows(columns), f"got {shown(columns)}")
            require(_layout(columns) in ({}, _layout(described[0])), f"got {_layout(columns)}")

    def describe(copy: Matcher, case: int) -> Doubles:
        columns = copy.describe(pictures[case], vocabulary, None).values()
        return np.concatenate([np.zeros(1), *(column.ravel() for column in columns)])

    check_steady(plugin, "describe", describe, 2)
    with promise(plugin, "`plan` has something to look up for a face, which can be pickled"):
        plan = shipped(plugin.plan([cutout_of(QUERIES[0].positives[0])], vocabulary))
        require(plan is not None, "got None")
    sizes = np.array([picture.size for picture in pictures])

    def propose(copy: Matcher, held: list[int], asked: Ints) -> Doubles:
        rows = Rows.of([described[at] for at in held], sizes[held])
        found = copy.propose(plan, rows, asked, _QUOTA)
        require(getattr(found, "dtype", None) == CANDIDATE, f"got a {type(found).__name__}")
        require(np.isin(found["picture"], asked).all(), "got a picture that was not asked for")
        require_finite(numbers := np.column_stack([found["score"], poses_of(found).reshape(-1, 6)]))
        own = numbers[np.take(held, found["picture"]) == 0]
        return np.asarray(own[np.argsort(-own[:, 0], kind="stable")])

    every = list(range(len(pictures)))
    with promise(plugin, "`propose` returns finite candidates in the pictures asked for"):
        together = propose(plugin, every, np.array(every))
        propose(plugin, every, np.array(every[1:]))
    with promise(plugin, "a picture's candidates do not depend on the other pictures"):
        require_same(together, propose(plugin, [1, 0], np.array([1])))
    check_steady(plugin, "propose", lambda copy, _: propose(copy, every, np.array(every)), 1)
    if plugin.shortlist:
        with promise(plugin, "a picture's vote does not depend on the other pictures"):
            first, second = (
                votes_in(
                    plugin, plan, Rows.of([described[at] for at in held], sizes[held]), vocabulary
                )
                for held in (every, [1, 0])
            )
            require(first[0] > 0, "got no vote for the query's own picture")
            require_same(first[:2], second[::-1])
    if plugin.corresponds:
        with promise(plugin, "`correspond` pairs a picture with its copy, in any number of parts"):
            thrice = [(Rows.of([described[0]] * 3, sizes[[0, 0, 0]]), np.array([5, -1, 2]))]
            whole = plugin.correspond(thrice, 0, 1)
            require(len(whole) > 0 and (whole["pictures"] == (2, 5)).all(), "got other pictures")
            parts = [plugin.correspond(thrice, part, 3) for part in range(3)]
            require(np.array_equal(whole, np.concatenate(parts)), "the parts differ from the whole")
    with promise(plugin, "a search with it alone finds at least half of some planted objects"):
        Testbed(add=[plugin]).require_finds(0.5, using=plugin.name)


def votes_in(
    matcher: Matcher, plan: Any, rows: Rows, vocabulary: Arrays, postings: int = 1
) -> Doubles:
    """Return each picture's vote, as if they were in an index with so many postings."""
    posted = RowDescriber(matcher, vocabulary, None).post(rows)
    if posted is None:
        raise LookalikeError(f"The matcher {matcher.name!r} has a `shortlist`, and posts nothing.")
    source, visit = Source.of("rows", rows, posted, rows.starts[1:]), matcher.visit(plan, postings)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        file = InvertedFile(Path(name, InvertedFile.write(Path(name), [source], ["rows"])))
        return np.array(matcher.vote(visit, file.lists(visit)), np.float64)


def _layout(columns: Arrays) -> dict[str, object]:
    return {name: (column.dtype.name, column.shape[1:]) for name, column in columns.items()}
