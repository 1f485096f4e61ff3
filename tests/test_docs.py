"""The manual's snippets and the docstrings' examples run, and its links lead somewhere."""

import csv
import doctest
import importlib
import json
import re
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
import typer

import lookalike
from lookalike.cli import app
from lookalike.core.candidates import CANDIDATE
from lookalike.demo import build_demo
from lookalike.indexing.reconciler import Changes
from lookalike.search.settings import Settings
from lookalike.store.manifest import ComponentEntry, Manifest, SegmentEntry
from support import FACE, QUERY, photo, plant, run, scene, write_set

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(ROOT / "framework").with_suffix("").parts)
    for path in ROOT.glob("framework/**/*.py")
    if ">>> " in path.read_text("utf-8")
)


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


def write_scans(folder):
    """Write pages with a small, turned face for a stamp, and return its angle on each."""
    angles = {"0.png": 0, "1.png": 70, "2.png": 200}
    (folder / "scans").mkdir()
    photo("astronaut.png").crop(FACE.corners).save(folder / "stamp.png")
    for seed, (name, angle) in enumerate(angles.items()):
        page = scene(seed, (1200, 900))
        plant(page, 200 + 300 * seed, 300, 110, angle=angle)
        page.save(folder / "scans" / name)
    scene(3, (1200, 900)).save(folder / "scans/unstamped.png")
    return angles


def test_getting_started(tmp_path):
    angles = write_scans(tmp_path)
    lines = "".join(snippets("docs/guide/getting-started.md", "sh")).splitlines()
    for line in lines:
        ended = run(*shlex.split(line)[1:], cwd=tmp_path)
        assert ended.returncode == 0, f"{line}\n{ended.stderr}"
        assert "Note:" not in ended.stderr
    rows = csv.DictReader((tmp_path / "stamps.csv").read_text().splitlines())
    same = {row["image"]: float(row["angle"]) for row in rows if row["verified"].lower() == "true"}
    assert same.keys() == angles.keys()
    assert all(abs((same[name] - angles[name] + 180) % 360 - 180) < 3 for name in angles)
    assert (tmp_path / "coins.csv").read_text().count("coins.png,coins.png") >= 20
    coins = json.loads((tmp_path / "coins.json").read_text())
    assert (coins["categories"][0]["name"], len(coins["annotations"])) == ("coin", 3)


@pytest.fixture(scope="module")
def workplace(planted, tmp_path_factory):
    """A folder with all that the snippets speak of."""
    folder = tmp_path_factory.mktemp("docs")
    build_demo(folder / "lookalike-demo")
    lookalike.Index.build(folder / "lookalike-demo/pictures", folder / "photos.zarr")
    shutil.copy(QUERY, folder / "query.jpg")
    for name in ("objects", "stamps"):
        write_set(folder / name, planted)
    return folder


# The plugin tutorial is run by test_examples.py.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if snippets(page, "python") and page.name != "plugins.md"],
    ids=lambda page: page.name,
)
def test_python_snippets(page, workplace, monkeypatch):
    monkeypatch.chdir(workplace)
    exec("\n".join(snippets(page, "python")), {})


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module, workplace, monkeypatch):
    monkeypatch.chdir(workplace)
    public = {name: getattr(lookalike, name) for name in lookalike.__all__}
    failed, tried = doctest.testmod(importlib.import_module(module), globs=public)
    assert tried
    assert not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_the_options_that_are_shown(page):
    text = re.sub(r"\\\n", " ", page.read_text("utf-8"))
    for line in re.findall(
        r"(?:^    |`|^(?=lookalike \w+ .*--))lookalike ([a-z][^`#\n]*)", text, re.M
    ):
        command, words = typer.main.get_command(app), line.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for each in command.params for name in each.opts + each.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}, line


def undocumented(page, names):
    """Return the public names that a page nowhere has in backticks."""
    code = " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text("utf-8")))
    return {name for name in names if not name.startswith("_")} - set(re.findall(r"\w+", code))


def fields_of(*classes):
    return [field.name for each in classes for field in fields(each)]


def test_the_public_api_is_documented():
    members = [*vars(lookalike.Index), *vars(lookalike.Hits), *lookalike.__all__]
    members += fields_of(lookalike.Hit, lookalike.Info, Changes, Settings)
    assert not undocumented("reference/python.md", members)


def test_what_plugins_are_given_is_documented():
    members = [*fields_of(lookalike.Traits, lookalike.Rows), *CANDIDATE.names]
    members += [*vars(lookalike.Context), *lookalike.Context.__annotations__]
    assert not undocumented("guide/plugins.md", members)


def test_the_manifest_is_documented():
    assert not undocumented("reference/index.md", fields_of(Manifest, ComponentEntry, SegmentEntry))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]
