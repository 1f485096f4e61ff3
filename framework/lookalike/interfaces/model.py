"""The Model interface: from a query to a template."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from lookalike.interfaces.background import Background
from lookalike.interfaces.plugin import Plugin
from lookalike.interfaces.template import Template
from lookalike.interfaces.view import View


@dataclass(frozen=True)
class Model(Plugin, ABC):
    """Turns a query into a template."""

    kind: ClassVar[str] = "model"
    refinable: ClassVar[bool] = False
    """Whether its hits get the usual refiners. Its scores must be calibrated."""

    @abstractmethod
    def fit(self, query: View, background: Background) -> Template:
        """Return a template of `query.shape`. It is called for each size and turn of a query."""
