"""Keep the things that were used last, up to so many bytes."""

import threading
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """A cache that threads can share. The newest value stays, however large it is."""

    def __init__(self, limit: int) -> None:
        self._limit, self._held = limit, 0
        self._values: dict[str, tuple[Value, int]] = {}
        self._lock = threading.Lock()

    def get(self, key: str) -> Value | None:
        """Return a value, which then counts as the newest."""
        with self._lock:
            if key not in self._values:
                return None
            self._values[key] = self._values.pop(key)
            return self._values[key][0]

    def put(self, key: str, value: Value, size: int) -> Value:
        """Keep a value of this many bytes, and return it."""
        with self._lock:
            self._held += size - self._values.pop(key, (None, 0))[1]
            self._values[key] = value, size
            while self._held > self._limit and len(self._values) > 1:
                self._held -= self._values.pop(next(iter(self._values)))[1]
        return value
