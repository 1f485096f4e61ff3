"""The manual's snippets run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from lookalike.samples import build_demo
from support import run

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


def test_getting_started(tmp_path):
    lines = "".join(snippets("docs/getting-started.md", "sh")).splitlines()
    for line in lines:
        ended = run(*shlex.split(line)[1:], cwd=tmp_path)
        assert ended.returncode == 0, f"{line}\n{ended.stderr}"
        assert "Note:" not in ended.stderr
    assert (tmp_path / "coins.csv").read_text().count("coins.png,coins.png") >= 20


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/results.md"])
def test_python_snippets(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build_demo(Path("lookalike-demo"))
    code = snippets(page, "python")
    assert code
    exec("\n".join(code), {})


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
