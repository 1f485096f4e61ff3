"""Results, progress and notes on the console, and the options that commands share."""

import io
import logging
import re
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, cast

import typer
from typer.core import TyperCommand

from lookalike.core.errors import LookalikeError, LookalikeWarning
from lookalike.output.names import printable

if TYPE_CHECKING:
    import rich.progress

    from lookalike.core.progress import Progress

IndexOption = Annotated[
    Path | None,
    typer.Option(
        "--index", metavar="DIR", help="The index.  [default: LOOKALIKE_INDEX, or lookalike.zarr]"
    ),
]
ThreadsOption = Annotated[
    int | None, typer.Option(metavar="N", help="Threads to use.  [default: one for each CPU]")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A dask scheduler, whose workers then do the heavy work."),
]
ForceOption = Annotated[
    bool,
    typer.Option("--force", help="Replace a file that you made or edited, but never a picture."),
]

_FLAGS = {"path": "index", "angles": "rotate", "refiners": "refiner", "labels": "label"}
"""The parameters whose flags have other names."""
_PATIENCE = 0.5  # seconds before a bar appears


def note(text: str) -> None:
    """Print a line that is not a result. File names in it cannot steer the terminal."""
    print(printable(with_flags(text)), file=sys.stderr)


def with_flags(text: str) -> str:
    """Return a library's message with flags in place of parameters: `top=5` becomes --top 5."""

    def flag(match: re.Match[str]) -> str:
        name, value = _FLAGS.get(match[1], match[1]).replace("_", "-"), match[2].strip("'")
        return {"True": f"--{name}", "False": f"--no-{name}"}.get(
            value, f"--{name} {value}".strip()
        )

    return re.sub(r"`([a-z_]+)=([^`]*)`", flag, text)


class Command(TyperCommand):
    """Refuses an option that is given twice, where the parser would keep the last in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:  # not while the shell completes a line
            _, _, given = self.make_parser(ctx).parse_args(list(args))
            for option, times in Counter(given).items():
                is_switch = getattr(option, "is_flag", False) and not option.secondary_opts
                if times > 1 and not (option.multiple or is_switch):
                    name = "/".join(option.opts + option.secondary_opts)
                    raise LookalikeError(f"{name} is given {times} times, and takes one. Keep one.")
        return super().parse_args(ctx, args)


def write_output(content: bytes) -> None:
    """Write results to standard output, byte for byte."""
    sys.stdout.flush()
    rest = memoryview(content)
    while rest:  # under `python -u`, a disk that fills takes only a part, and says nothing
        rest = rest[sys.stdout.buffer.write(rest) :]
    sys.stdout.buffer.flush()


class _StandardOutput(io.RawIOBase):
    def write(self, content: Any) -> int:
        write_output(content)
        return len(content)


def standard_output() -> BinaryIO:
    """Return `write_output` as a file, for results that are too large to hold."""
    return cast(BinaryIO, _StandardOutput())


def counted(count: int, thing: str) -> str:
    """Return '1 picture' or '2,000 pictures'."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def show_notices() -> None:
    """Print the library's log, and not its warnings, which commands print in their own way."""
    log = logging.getLogger("lookalike")
    log.setLevel(logging.INFO)
    log.handlers = [_Notes()]
    warnings.simplefilter("ignore", LookalikeWarning)
    warnings.filterwarnings("ignore", module="PIL")  # about flaws in metadata


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """Give a callback that draws a bar, if there is a terminal and the job is not quick."""
    started, lock, terminal = time.monotonic(), threading.Lock(), sys.stderr.isatty()
    bar: rich.progress.Progress | None = None

    def report(stage: str, done: int, total: int) -> None:
        nonlocal bar
        if terminal and time.monotonic() - started > _PATIENCE:
            with lock:
                bar = bar or _start_bar()
                if bar.tasks[0].description != stage:
                    bar.reset(bar.task_ids[0], description=stage)
                bar.update(bar.task_ids[0], completed=done, total=total)

    try:
        yield report
    finally:
        if bar is not None:
            bar.stop()


def _start_bar() -> "rich.progress.Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("")
    bar.start()
    return bar
