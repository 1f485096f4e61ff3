"""The `search` command."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lookalike import formats
from lookalike.cli.arguments import parse_angles, parse_example, parse_marks, parse_per_image
from lookalike.cli.console import (
    ForceOption,
    IndexOption,
    SchedulerOption,
    ThreadsOption,
    note,
    progress_bar,
    standard_output,
)
from lookalike.core.errors import LookalikeError

if TYPE_CHECKING:
    from lookalike.core.hits import Hits
    from lookalike.core.queries import Query
    from lookalike.search.settings import Options

_EXAMPLE = "[FILE[#PAGE]@]X,Y,W,H"
_TOP = 20

ModelOption = Annotated[
    str, typer.Option(metavar="NAME", help="With any options: whitening:ridge=0.05")
]
FormatOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help=f"{', '.join(formats.FORMATS)}.  [default: by --output's name, or table]",
    ),
]
OutputOption = Annotated[
    Path | None, typer.Option(metavar="FILE|DIR", help="[default: standard output]")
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
    text: Annotated[
        str | None,
        typer.Option(metavar="WORDS", help='Such as "a red door", if the index holds owlvit.'),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Its label in the results.  [default: the file's name]"),
    ] = None,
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
            metavar="FILE.csv",
            help="Many queries: columns query,image,x,y,width,height, or query,text.",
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
    only_right: Annotated[
        bool, typer.Option("--only-right", help="Write only the hits that were marked right.")
    ] = False,
    location: IndexOption = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", help=f"Pictures to return.  [default: {_TOP}]")
    ] = None,
    per_image: Annotated[str, typer.Option(metavar="N|all", help="Matches in each picture.")] = "1",
    min_score: Annotated[
        float | None, typer.Option(metavar="SCORE", help="Drop weaker matches.")
    ] = None,
    using: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[,NAME]",
            help="Only these features and matchers. May be repeated.  [default: all]",
        ),
    ] = None,
    model: ModelOption = "whitening",
    searcher: SearcherOption = "cascade",
    background: Annotated[
        str, typer.Option(metavar="KIND", help="Statistics: auto, generic, collection or full.")
    ] = "auto",
    mirror: Annotated[bool, typer.Option(help="Look for the mirror image too.")] = True,
    refine: Annotated[
        bool, typer.Option(help="Let refiners fit and re-rank the best hits.")
    ] = True,
    refiner: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="With any options. May be repeated, in order.  [default: those that the features"
            " and matchers ask for]",
        ),
    ] = None,
    rotate: Annotated[
        str,
        typer.Option(
            metavar="ANGLES",
            help="Turns for features to look for: all, quarters, a list such as 0,180, or"
            " -20:20[:STEP].",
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
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CONDITION",
            help="On catalogue data, such as date=1850..1870 or title~seal. May be repeated.",
        ),
    ] = None,
    sort: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[-]COLUMN", help="List the best hits by catalogue data. May be repeated."
        ),
    ] = None,
    exclude_own: Annotated[
        bool, typer.Option("--exclude-own", help="Leave out the query's own pictures.")
    ] = False,
    fold_duplicates: Annotated[
        bool, typer.Option("--fold-duplicates", help="One hit for a picture that is saved twice.")
    ] = False,
    format: FormatOption = None,
    output: OutputOption = None,
    record: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json", help="Also write a record, to cite and to repeat."),
    ] = None,
    force: ForceOption = False,
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Find a picture, a box in it, or what some words name, all through a collection."""
    reading = [path for path in (image, queries, *(feedback or ())) if path]
    format = check_output(output, format, force, reading)
    if record and output and record.resolve() == output.resolve():
        raise LookalikeError("--record needs a file of its own, and not that of --output.")
    if only_right and not (right or feedback):
        raise LookalikeError("--only-right needs marks. Give --right or --feedback too.")

    from lookalike.api import Index
    from lookalike.core.marks import Marks
    from lookalike.core.queries import Example, Query
    from lookalike.formats.feedback import read_marks
    from lookalike.formats.queries import read_queries

    index, problems = Index(location, threads=threads, scheduler=scheduler), list[str]()
    if queries and not (image or box or text or name or positive or negative or right or wrong):
        table = read_queries(queries)
        asked, problems = table.queries(), table.problems
        names = {query.name: query.name for query in asked}
    elif (image or (text is not None and not box)) and not queries:
        first = Example(image, box, page) if image else None
        wanted, unwanted = (
            [parse_example(each, first) for each in given or ()] for given in (positive, negative)
        )
        asked = [Query([*filter(None, [first]), *wanted], unwanted, name or None, text=text or "")]
        names = dict.fromkeys(
            (image.name if image else asked[0].text, asked[0].name), asked[0].name
        )
    else:
        raise LookalikeError(
            "Give a picture or --text, with any boxes, name and ranks, or else --queries FILE.csv."
        )

    def blame(query: "Query", error: LookalikeError) -> None:
        problems.append(f"Query {query.name!r}: {error}")

    marks = Marks()
    for marked in feedback or ():
        marks.add(read_marks(marked, names, index.folders))
    if output or record:  # again, now that the queries have named their pictures
        examples = (each for q in map(marks.teach, asked) for each in (*q.positives, *q.negatives))
        reading += {each.image for each in examples if isinstance(each.image, Path)}
        formats.format_for(output, format, force=force, reading=reading)
        formats.format_for(record, "record", force=force, reading=reading)
    options: Options = {
        "top": _TOP if top is None else top,
        "per_image": parse_per_image(per_image),
        "min_score": min_score,
        "model": model,
        "searcher": searcher,
        "background": background,
        "mirror": mirror,
        "refine": refine,
        "using": using or (),
        "refiners": refiner or None,
        "angles": parse_angles(rotate),
        "include": include or (),
        "exclude": exclude or (),
        "where": where or (),
        "sort": sort or (),
        "exclude_own": exclude_own,
        "fold_duplicates": fold_duplicates,
    }
    wants_all = (options["per_image"] == "all" or min_score is not None) and len(index) > _TOP
    with progress_bar() as progress:

        def run() -> "Hits":
            taught, on_error = list(map(marks.teach, asked)), blame if queries else None
            hits = index.search(taught, progress=progress, on_error=on_error, **options)
            return marks.without_wrong(hits if top or not wants_all else _noting_cut(hits))

        if right or wrong:
            marks.add(parse_marks(right, wrong, run()))
        if only_right:
            from lookalike.formats.accepted import cited_marks

            hits = cited_marks(index, asked, marks.right([each.name for each in asked]), **options)
        else:
            hits = run()
    if hits.queries:
        deliver(hits, asked, output, format, force)
        for line in formats.save(hits, record, "record", force=force) if record else ():
            note(f"Note: {line}")
    for query, found in hits.by_query().items():
        if not found:
            floor = "" if min_score is None else f" scores {min_score:g} or more"
            note(f"No match for {query!r}{floor}.")
    for problem in dict.fromkeys(problems):
        note(f"Error: {problem}")
    if problems:
        raise typer.Exit(1)


def check_output(output: Path | None, format: str | None, force: bool, reading: list[Path]) -> str:
    """Return the format to write, having checked that there is a place for it."""
    format = formats.format_for(output, format, force=force, reading=reading)
    if output is None and format in (*formats.FOLDER_FORMATS, "sheet") and sys.stdout.isatty():
        raise LookalikeError(f"The {format} format is not text. Say where to put it with --output.")
    return format


def _noting_cut(hits: "Hits") -> "Hits":
    """Return the hits, with a note if the default of --top may have kept some from them."""
    pictures = Counter(query for query, *_ in {(hit.query, hit.image, hit.page) for hit in hits})
    if _TOP not in pictures.values():
        return hits
    cut = f"Only the best {_TOP} pictures are listed, and more may match. Raise --top to see them."
    return hits.with_hits(hits, [cut])


def deliver(
    hits: "Hits", queries: "list[Query]", output: Path | None, format: str, force: bool = False
) -> None:
    """Write the hits, and print whatever should be known about them."""
    searched = set(hits.queries)
    shown = [query for query in queries if query.name in searched]
    examples = {}
    if format in formats.ILLUSTRATED_FORMATS:
        from lookalike.formats.originals import crop_of

        examples = {query.name: crop_of(query.positives[0]) for query in shown if query.positives}
    if output:
        notes = formats.save(hits, output, format, examples, force=force)
    else:
        notes = formats.write(hits, standard_output(), format, examples)
    for line in (*hits.notes, *notes):
        note(f"Note: {line}")
