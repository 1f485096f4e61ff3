"""The `labels` commands."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike import formats
from lookalike.cli.console import (
    Command,
    ForceOption,
    IndexOption,
    counted,
    note,
    progress_bar,
    write_output,
)
from lookalike.cli.evaluate import ImagesOption

app = typer.Typer(no_args_is_help=True, help="List, import and export the labels of an index.")


@app.command("list", cls=Command)
def list_(
    label: Annotated[
        str | None, typer.Argument(metavar="[LABEL]", help="List this label's boxes.")
    ] = None,
    location: IndexOption = None,
) -> None:
    """Count each label's boxes, or list those of one."""
    from lookalike.labels.store import Labels

    labels = Labels(location)
    if label:
        write_output(formats.render(labels.boxes(label), "table"))
        return
    lines = [
        f"{boxes:7,}  {pictures:8,}  {wrong:7,}  {name}\n"
        for name, (boxes, pictures, wrong) in labels.tallies().items()
    ]
    write_output("".join(["  boxes  pictures    wrong  label\n", *lines]).encode())
    if shared := labels.conflicts():
        example = f"the {shared[0].query!r} at {shared[0].box} in {shared[0].image}"
        note(f"{len(shared):,} boxes are on objects that have two labels, such as {example}.")
    note(f"They are kept in {labels.path}." if lines else "Mark some in `lookalike serve`.")


@app.command("import", cls=Command)
def import_(
    path: Annotated[
        Path,
        typer.Argument(metavar="SET", help="A VOC, COCO, YOLO or objects set, or a marked CSV."),
    ],
    location: IndexOption = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this part.  [default: all]")
    ] = None,
    images: ImagesOption = None,
) -> None:
    """Add the boxes that a set has for the indexed pictures."""
    from lookalike.labels.store import Labels

    labels = Labels(location)
    for line in labels.load(path, split, images):
        note(line)
    counts = [tally.boxes for tally in labels.tallies().values()]
    note(f"{labels.path} now has {counted(len(counts), 'label')}. Boxes: {sum(counts):,}.")


@app.command(cls=Command)
def export(
    output: Annotated[
        Path, typer.Argument(metavar="OUTPUT", help="A folder or .zip for a set, or a .csv file.")
    ],
    location: IndexOption = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this one. May be repeated.")
    ] = None,
    incomplete: Annotated[
        bool, typer.Option("--incomplete", help="Also take pictures that are not marked complete.")
    ] = False,
    force: ForceOption = False,
) -> None:
    """Write every label as one set, for YOLO and COCO, split into train and val."""
    from lookalike.labels.store import Labels

    for line in Labels(location).save(output, label or (), incomplete=incomplete, force=force):
        note(line)
    note(f"Wrote {output}.")


@app.command(cls=Command)
def snap(
    label: Annotated[
        str | None, typer.Argument(metavar="[LABEL]", help="Only this label's boxes.")
    ] = None,
    location: IndexOption = None,
    refiner: Annotated[str, typer.Option(metavar="NAME", help="With any options.")] = "sam",
    move: Annotated[
        str,
        typer.Option(
            metavar="found|all|none",
            help="Which boxes close round their masks. 'found' leaves drawn and imported ones.",
        ),
    ] = "found",
) -> None:
    """Give the boxes masks, and snap them to their objects. Needs the extra `deep`."""
    from lookalike.labels.store import Labels

    labels = Labels(location)
    with progress_bar() as progress:
        snapped = labels.snap(label, refiner, move=move, progress=progress)
    for line in snapped.notes:
        note(line)
    boxes = labels.boxes(label)
    masked = sum(hit.mask is not None for hit in boxes)
    note(f"Made {counted(len(snapped), 'mask')}. Boxes with one: {masked:,} of {len(boxes):,}.")


@app.command(cls=Command)
def undo(location: IndexOption = None) -> None:
    """Take back the newest change, such as an import."""
    from lookalike.labels.store import Labels

    note("Undone." if Labels(location).undo() else "There is nothing to undo.")
