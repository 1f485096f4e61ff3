"""The `search` command."""

import math
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from lookalike import export
from lookalike.cli.console import IndexOption, ThreadsOption, note, progress_bar
from lookalike.errors import LookalikeError

if TYPE_CHECKING:
    from lookalike.hits import Hits
    from lookalike.search.query import Example, Query

_EXAMPLE = "[FILE[#PAGE]@]X,Y,W,H"
_ANGLE_STEP = 10.0

ModelOption = Annotated[
    str, typer.Option(metavar="NAME", help="With any options: whitening:ridge=0.05")
]
SearcherOption = Annotated[str, typer.Option(metavar="NAME", help="See `lookalike plugins`.")]


def search(
    image: Annotated[Path | None, typer.Argument(help="A picture that shows the thing.")] = None,
    box: Annotated[
        str | None,
        typer.Option(
            metavar="X,Y,W,H", help="Where it is, in pixels.  [default: the whole picture]"
        ),
    ] = None,
    page: Annotated[int, typer.Option(metavar="N", help="The page of a TIFF or PDF.")] = 1,
    positive: Annotated[
        list[str] | None,
        typer.Option(metavar=_EXAMPLE, help="Another example of it. May be repeated."),
    ] = None,
    negative: Annotated[
        list[str] | None,
        typer.Option(metavar=_EXAMPLE, help="Something that is not wanted. May be repeated."),
    ] = None,
    queries: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.csv", help="Many queries: columns query,image,x,y,width,height."
        ),
    ] = None,
    location: IndexOption = None,
    top: Annotated[int, typer.Option(metavar="N", help="Pictures to return.")] = 20,
    per_image: Annotated[str, typer.Option(metavar="N|all", help="Matches in each picture.")] = "1",
    min_score: Annotated[
        float | None, typer.Option(metavar="SCORE", help="Drop weaker matches.")
    ] = None,
    model: ModelOption = "whitening",
    searcher: SearcherOption = "cascade",
    background: Annotated[
        str, typer.Option(metavar="KIND", help="Statistics: auto, generic, collection or full.")
    ] = "auto",
    mirror: Annotated[bool, typer.Option(help="Look for the mirror image too.")] = True,
    refine: Annotated[bool, typer.Option(help="Fit the boxes, and re-rank the best hits.")] = True,
    rotate: Annotated[
        str,
        typer.Option(
            metavar="ANGLES",
            help="Turns to look for: quarters, a list such as 0,180, or -20:20[:STEP].",
        ),
    ] = "0",
    include: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Only these paths or folders. May be repeated."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Not these paths or folders. May be repeated."),
    ] = None,
    exclude_own: Annotated[
        bool, typer.Option("--exclude-own", help="Leave out the query's own pictures.")
    ] = False,
    fold_duplicates: Annotated[
        bool, typer.Option("--fold-duplicates", help="One hit for identical files.")
    ] = False,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"{', '.join(export.FORMATS)}.  [default: by --output's name, or table]",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: standard output]")
    ] = None,
    threads: ThreadsOption = None,
) -> None:
    """Find a picture, or a box in it, all through an indexed collection."""
    format = export.format_for(output, format)
    if output is None and format in (*export.FOLDER_FORMATS, "sheet") and sys.stdout.isatty():
        raise LookalikeError(f"The {format} format is not text. Say where to put it with --output.")
    if output and queries and output.exists() and queries.exists() and output.samefile(queries):
        raise LookalikeError(
            f"--output would overwrite the queries in {queries}. Choose another name."
        )

    from lookalike.api import Index
    from lookalike.queries_file import read_queries
    from lookalike.search.query import Example, Query

    index, problems = Index(location, threads=threads), list[str]()
    if queries and not (image or box or positive or negative):
        table = read_queries(queries)
        asked, problems = table.queries(), table.problems
    elif image and not queries:
        first = Example(image, box, page)
        others = [[_example(text, first) for text in texts or ()] for texts in (positive, negative)]
        asked = [Query([first, *others[0]], others[1])]
    else:
        raise LookalikeError("Give a picture, with any boxes, or else --queries FILE.csv.")

    def blame(query: "Query", error: LookalikeError) -> None:
        problems.append(f"Query {query.name!r}: {error}")

    with progress_bar() as progress:
        hits = index.search(
            asked,
            top=top,
            per_image=_per_image(per_image),
            min_score=min_score,
            model=model,
            searcher=searcher,
            background=background,
            mirror=mirror,
            refine=refine,
            angles=parse_angles(rotate),
            include=include or (),
            exclude=exclude or (),
            exclude_own=exclude_own,
            fold_duplicates=fold_duplicates,
            progress=progress,
            on_error=blame if queries else None,
        )
    if hits.queries:
        deliver(hits, asked, output, format)
    for name, found in hits.by_query().items():
        if not found:
            note(
                f"No match for {name!r}"
                + ("." if min_score is None else f" scores {min_score:g} or more.")
            )
    for problem in dict.fromkeys(problems):
        note(f"Error: {problem}")
    if problems:
        raise typer.Exit(1)


def deliver(hits: "Hits", queries: "list[Query]", output: Path | None, format: str) -> None:
    """Write the hits, and print whatever should be known about them."""
    shown = [
        query for query in queries if query.name in hits.queries and format in ("sheet", "html")
    ]
    examples = {query.name: query.positives[0].crop() for query in shown}
    if output:
        notes = export.save(hits, output, format, examples)
    else:
        notes = []
        sys.stdout.flush()
        sys.stdout.buffer.write(export.render(hits, format, examples))
        sys.stdout.buffer.flush()
    for line in (*hits.notes, *notes):
        note(f"Note: {line}")


def _example(text: str, first: "Example") -> "Example":
    """Read 'X,Y,W,H' in the first example's picture, 'FILE', or 'FILE#PAGE@X,Y,W,H'."""
    from lookalike.search.query import Example

    numbers = r"[-\d.]+(?:[,; ]+[-\d.]+)+"
    if re.fullmatch(numbers, text):
        return Example(first.image, text, first.page)
    parts = re.fullmatch(rf"(.*?)(?:#(\d+))?(?:@({numbers}))?", text, re.DOTALL)
    assert parts
    return Example(Path(parts[1]), parts[3], int(parts[2] or 1))


def _per_image(text: str) -> int | Literal["all"]:
    if text.lower() == "all":
        return "all"
    if not text.isdecimal():
        raise LookalikeError(f"--per-image is a number or 'all'; got {text!r}.")
    return int(text)


def parse_angles(text: str) -> list[float]:
    """Return the degrees that 'quarters', '0,180' or '-20:20:5' stand for. They can be mixed."""
    from lookalike.search.settings import MOST_ANGLES

    angles = []
    for part in text.lower().replace("quarters", "0,90,180,270").split(","):
        try:
            numbers = [float(number) for number in part.split(":")]
            first, last, step = (
                [*numbers, _ANGLE_STEP] if len(numbers) == 2 else numbers * (3 // len(numbers))
            )
            gaps = math.ceil(abs((last - first) / step)) if last != first else 0
        except (ValueError, ArithmeticError):
            gaps = MOST_ANGLES + 1
        if gaps > MOST_ANGLES:
            raise LookalikeError(
                "--rotate takes quarters, degrees such as 0,180, or a range such as"
                " -20:20:5, with at"
                f" most {MOST_ANGLES} angles; got {text!r}."
            )
        angles += [first + (last - first) * gap / max(gaps, 1) for gap in range(gaps + 1)]
        if first * last < 0:
            angles.append(0.0)  # upright is the likeliest, so a range across it never steps over it
    return list(dict.fromkeys(angle % 360 for angle in angles))
