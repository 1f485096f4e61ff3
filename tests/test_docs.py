"""The manual's snippets run, and its links lead somewhere."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import lookalike
from lookalike.cli import app
from lookalike.demo import build_demo
from support import QUERY, run, write_set

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


def test_getting_started(tmp_path):
    lines = "".join(snippets("docs/guide/getting-started.md", "sh")).splitlines()
    for line in lines:
        ended = run(*shlex.split(line)[1:], cwd=tmp_path)
        assert ended.returncode == 0, f"{line}\n{ended.stderr}"
        assert "Note:" not in ended.stderr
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


def test_the_public_api_is_documented():
    text = (ROOT / "docs/reference/python.md").read_text("utf-8")
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))
    members = {*vars(lookalike.Index), *vars(lookalike.Hits), *lookalike.__all__}
    assert {name for name in members if not name.startswith("_")} <= documented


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
