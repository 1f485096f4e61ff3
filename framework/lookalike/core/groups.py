"""What recurs in a collection, as groups of hits."""

from lookalike.core.hits import Hits

MOTIF, DUPLICATES = "motif", "duplicates"


class Groups(Hits):
    """Hits whose `query` names their group: motif-1, motif-2 and so on, and then duplicates-1."""

    @property
    def motifs(self) -> list[Hits]:
        """What recurs in different pictures, best first. Each starts with a clear copy."""
        return self._of_kind(MOTIF)

    @property
    def duplicates(self) -> list[Hits]:
        """The pictures that are saved more than once. Each starts with its largest file."""
        return self._of_kind(DUPLICATES)

    def _of_kind(self, kind: str) -> list[Hits]:
        return [group for name, group in self.by_query().items() if name.startswith(kind)]
