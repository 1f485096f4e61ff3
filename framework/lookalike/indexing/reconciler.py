"""Compare a folder with its index: which pages to compute, which to keep and which to drop."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lookalike.core.folders import Folders
from lookalike.indexing.staging import Bundles
from lookalike.indexing.writer import StoredPage, Writer
from lookalike.pictures.listing import Listing, plain_cause
from lookalike.store.files import Version
from lookalike.store.mapped import Content
from lookalike.store.skipped import Refusal


@dataclass
class Changes:
    """What an update did, counted in pages. An ordinary picture is one page."""

    added: int = 0
    reused: int = 0
    """Renamed or copied, so that their cells were there already."""
    unchanged: int = 0
    removed: int = 0
    repaired: int = 0
    """Damaged parts of the index that were replaced."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The cause, by file name."""
    completed: int = 0
    """Indexed already, and now described for a further feature or matcher."""
    kept: dict[str, int] = field(default_factory=dict)
    """Unreachable, or gone with nearly all of their folder, as on a drive that is away, and so not
    removed. By the path in the collection of that folder or link."""
    notes: list[str] = field(default_factory=list)
    """What else the user should know."""
    away: list[str] = field(default_factory=list)
    """The labels of the index's own folders that were not there at all."""


class Job(NamedTuple):
    """One page to index."""

    file: Version
    page: int = 1
    pages: int = 0
    """In the whole file. With 0, this job finds out, and the other pages follow it."""
    digest: tuple[int, int] | None = None


class Outcome(NamedTuple):
    """What became of a job."""

    job: Job
    """With whatever was found out on the way."""
    content: Content | None = None
    cause: str = ""
    """Why there is no content. It is empty for one of our own outputs."""
    passing: bool = False
    """Whether the cause lies outside the file's bytes, so that another try may do better."""


class Reconciler:
    """Takes a writer from the pages that it has to those of a listing."""

    def __init__(self, writer: Writer, refusals: Sequence[Refusal], changes: Changes) -> None:
        self._writer, self._changes = writer, changes
        self._stored = defaultdict[str, dict[int, StoredPage]](dict)
        for stored in writer.stored():
            self._stored[stored.file.name][stored.content.page] = stored
        self._refused = defaultdict[Version, list[Refusal]](list)
        for refusal in refusals:
            self._refused[refusal.file].append(refusal)
        self._current: set[tuple[str, int]] = set()
        self._reused = Counter[Content]()
        self._causes = defaultdict[str, dict[int, str]](dict)
        self.refusals: list[Refusal] = []
        self.postponed: set[str] = set()
        """Files that cannot be read just now. They keep the pages that they have."""

    def jobs(self, folders: Folders, listing: Listing) -> Iterator[Job]:
        """Yield the pages to compute, and note those that are up to date."""
        min_size = self._writer.manifest.min_size or 0
        for name, _, _ in listing.files:
            try:
                file = Version.of(folders, name)
            except OSError as error:
                self._postpone(name, 1, plain_cause(error))
                continue
            settled, pages, digest = set(), 0, None
            for page, stored in self._stored[name].items():
                known = stored.content in self._writer.contents
                if known and stored.file == file and stored.content.min_size == min_size:
                    self._current.add((name, page))
                    self._changes.unchanged += 1
                    settled.add(page)
                    pages, digest = stored.pages, stored.content.digest
            for refusal in self._refused.get(file, ()):
                self._refuse(refusal)
                settled.add(refusal.page)
                pages = refusal.pages
            for page in range(1, max(pages, 1) + 1):
                if page not in settled:
                    yield Job(file, page, pages, digest)

    def record(self, segment: Bundles, outcomes: Sequence[Outcome]) -> None:
        """Take outcomes into the index, with the staged segment that has their new cells."""
        new = self._writer.add(segment) if segment else set()
        for outcome in outcomes:
            self._record(outcome, new)
        self._writer.commit_if_due()

    def _record(self, outcome: Outcome, new: set[Content]) -> None:
        (file, page, pages, _), content = outcome.job, outcome.content
        if outcome.passing:
            self._postpone(file.name, page, outcome.cause)
        elif content is None:
            self._refuse(Refusal(file, page, max(pages, 1), outcome.cause))
        else:
            before = self._stored[file.name].get(page)
            if content in new:
                new.remove(content)
                self._changes.added += 1
            elif before and before.content == content:
                self._changes.unchanged += 1
            else:
                self._changes.reused += 1
                self._reused[content] += 1
            self._writer.link(file, content)
            self._current.add((file.name, page))

    def _postpone(self, name: str, page: int, cause: str) -> None:
        self.postponed.add(name)
        self._causes[name][page] = cause

    def _refuse(self, refusal: Refusal) -> None:
        self.refusals.append(refusal)
        if refusal.cause:
            self._causes[refusal.file.name][refusal.page] = refusal.cause

    def finish(self, listing: Listing) -> bool:
        """Drop the pages that have gone, sum up, and return whether any page is left."""
        self._changes.skipped = dict(listing.skipped)
        for name, causes in self._causes.items():
            more = f" ({len(causes)} pages in all)" if len(causes) > 1 else ""
            self._changes.skipped[name] = causes[min(causes)] + more

        listed, away = {file.name for file in listing.files}, self._changes.kept.keys()
        gone, absent, left = Counter[Content](), Counter[str](), len(self._current)
        for name, pages in self._stored.items():
            for page in (page for page in pages if (name, page) not in self._current):
                holder = None if name in listed else _holder(name, away)
                if holder is not None:
                    absent[holder] += 1
                elif name in self.postponed:
                    left += 1
                else:
                    self._writer.drop((name, page))
                    gone[pages[page].content] += 1
        self._changes.kept = dict(absent)
        self._changes.removed = (gone - self._reused).total()
        return left + absent.total() > 0


def _holder(name: str, places: Collection[str]) -> str | None:
    """Return the innermost of some places that is a file, or one of its folders."""
    while name and name not in places:
        name = name.rpartition("/")[0]
    return name if name in places else None
