"""The `explain` command."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.console import ForceOption, IndexOption, ThreadsOption, note, progress_bar
from lookalike.cli.search import ModelOption, SearcherOption
from lookalike.core.errors import LookalikeError
from lookalike.interfaces.plugin import suggest
from lookalike.output import writer
from lookalike.pictures.formats import SUFFIXES

_OF_A_QUERY = (
    "features", "weights", "whitening", "uniqueness", "contributions", "mean", "spectrum",
    "eigenvectors", "comparison",
)  # fmt: skip
_FIGURES = (*_OF_A_QUERY, "periphery")


def explain(
    image: Annotated[Path | None, typer.Argument(help="A picture that shows the thing.")] = None,
    box: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="[default: the whole picture]")
    ] = None,
    page: Annotated[int, typer.Option(metavar="N", help="The page of a TIFF or PDF.")] = 1,
    figure: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"{', '.join(_FIGURES)}. May be repeated.  [default: all but periphery]",
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="FILE[#PAGE]",
            help="The indexed file for comparison.  [default: the best copy's]",
        ),
    ] = None,
    output: Annotated[
        Path, typer.Option(metavar="DIR|FILE.png", help="A folder, or a file for one figure.")
    ] = Path("explanation"),
    force: ForceOption = False,
    location: IndexOption = None,
    model: ModelOption = "whitening",
    searcher: SearcherOption = "cascade",
    background: Annotated[str, typer.Option(metavar="KIND", help="As for search.")] = "auto",
    pictures: Annotated[int, typer.Option(metavar="N", help="To sample for periphery.")] = 2000,
    threads: ThreadsOption = None,
) -> None:
    """Draw what a query looks for, and why its hits score."""
    names = list(
        dict.fromkeys(
            name.lower() for name in figure or (["comparison"] if against else _OF_A_QUERY)
        )
    )
    for name in names:
        if name not in _FIGURES:
            raise LookalikeError(
                f"No figure named {name!r}.{suggest(name, _FIGURES)}"
                f" Choose from {', '.join(_FIGURES)}."
            )
    if against and "comparison" not in names:
        raise LookalikeError("--against is for --figure comparison. Add that.")
    if image is None and names != ["periphery"]:
        raise LookalikeError("Give a picture, with any --box. Only periphery needs none.")
    is_file = output.suffix.lower() in SUFFIXES
    if is_file and (len(names) > 1 or output.suffix.lower() != ".png"):
        raise LookalikeError(f"--output is a folder, or a .png for one --figure; got {output}.")
    reading = [image] if image else []
    if is_file:
        writer.check_file(output, force=force, reading=reading)
    else:
        writer.check_folder(output, [f"{name}.png" for name in names], force=force, reading=reading)

    from lookalike import figures
    from lookalike.api import Index

    index, drawn = Index(location, threads=threads), {}
    if image:
        explanation = figures.Explanation(
            index, image, box, page=page, model=model, searcher=searcher, background=background
        )
    for name in names:
        try:
            if name == "periphery":
                with progress_bar() as progress:
                    drawn[name] = figures.periphery(figures.clouds(index, pictures, 0, progress))
            elif name == "comparison":
                drawn[name] = explanation.comparison(against)
            else:
                drawn[name] = getattr(explanation, name)()
        except LookalikeError as error:
            if figure or against:
                raise
            note(f"Skipped {name}: {error}")
    if is_file:
        figures.save_figure(drawn[names[0]], output, force=force)
    else:
        figures.save_figures(drawn, output, force=force)
    note(f"Drew {', '.join(drawn)} in {output}.")
