"""The `search` command."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lookalike import export
from lookalike.cli.console import IndexOption, SchedulerOption, ThreadsOption, note, progress_bar
from lookalike.cli.parsing import parse_angles, parse_example, parse_per_image, parse_ranks
from lookalike.errors import LookalikeError

if TYPE_CHECKING:
    from lookalike.hits import Hits
    from lookalike.search.query import Query
    from lookalike.search.settings import Options

_EXAMPLE = "[FILE[#PAGE]@]X,Y,W,H"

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
    right: Annotated[
        str,
        typer.Option(
            metavar="RANKS", help="Hits of this same search that were right, such as 1,2,5."
        ),
    ] = "",
    wrong: Annotated[str, typer.Option(metavar="RANKS", help="Those that were wrong.")] = "",
    feedback: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE.csv",
            help="Results with a `mark` column of right and wrong. May be repeated.",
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
    scheduler: SchedulerOption = None,
) -> None:
    """Find a picture, or a box in it, all through an indexed collection."""
    format = export.format_for(output, format)
    if output is None and format in (*export.FOLDER_FORMATS, "sheet") and sys.stdout.isatty():
        raise LookalikeError(f"The {format} format is not text. Say where to put it with --output.")
    for read in filter(None, [queries, *(feedback or ())]):
        if output and output.exists() and read.exists() and output.samefile(read):
            raise LookalikeError(
                f"--output would overwrite {read}, which this search reads. Choose another name."
            )

    from lookalike.api import Index
    from lookalike.queries_file import read_queries
    from lookalike.search.query import Example, Query

    index, problems = Index(location, threads=threads, scheduler=scheduler), list[str]()
    if queries and not (image or box or positive or negative or right or wrong):
        table = read_queries(queries)
        asked, problems = table.queries(), table.problems
    elif image and not queries:
        first = Example(image, box, page)
        others = [
            [parse_example(text, first) for text in texts or ()] for texts in (positive, negative)
        ]
        asked = [Query([first, *others[0]], others[1])]
    else:
        raise LookalikeError(
            "Give a picture, with any boxes and ranks, or else --queries FILE.csv."
        )

    def blame(query: "Query", error: LookalikeError) -> None:
        problems.append(f"Query {query.name!r}: {error}")

    for marked in feedback or ():
        from lookalike.feedback_file import apply_feedback

        asked = apply_feedback(marked, asked, index.folder)
    options: Options = {
        "top": top,
        "per_image": parse_per_image(per_image),
        "min_score": min_score,
        "model": model,
        "searcher": searcher,
        "background": background,
        "mirror": mirror,
        "refine": refine,
        "angles": parse_angles(rotate),
        "include": include or (),
        "exclude": exclude or (),
        "exclude_own": exclude_own,
        "fold_duplicates": fold_duplicates,
    }
    with progress_bar() as progress:
        run = partial(
            index.search, progress=progress, on_error=blame if queries else None, **options
        )
        hits = run(asked)
        if right or wrong:
            hits = run([asked[0].with_feedback(parse_ranks(right, hits), parse_ranks(wrong, hits))])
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
