"""The errors that a user can put right. Anything else is a bug, and keeps its traceback."""


class LookalikeError(Exception):
    """Bad input. The message is one line: what is wrong, the value, and the next step.

    It names a parameter as `top=` or `top=5`, in backticks, which the CLI turns into its flag.
    """


class PictureError(LookalikeError):
    """A picture cannot be read."""

    def __init__(self, source: str, cause: str) -> None:
        super().__init__(source, cause)
        self.source = source
        self.cause = cause

    def __str__(self) -> str:
        return f"Cannot read {self.source}: {self.cause}."


class DamageError(LookalikeError):
    """Part of an index is missing, cut short or altered."""


class LookalikeWarning(UserWarning):
    """A search ran, but its results may be poorer than the user expects."""
