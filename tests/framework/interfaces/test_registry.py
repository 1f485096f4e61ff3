"""Finding plugins through real entry points, and reading their options."""

import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from index_support import Shades, fill, results
from lookalike import Feature, Index, LookalikeError, Model, Registry, Traits, option
from lookalike_plugins.features.hog import Hog
from lookalike_plugins.models.whitening import Whitening
from plugin_support import record_package
from support import QUERY, TESTS, run

HEAD = """\
from dataclasses import dataclass
from lookalike import Model, hookimpl, option
"""
HOOK = "@hookimpl\ndef lookalike_plugins():\n    return {}\n"


def model(name, body="def fit(self, query, background): ...", decorator="@dataclass(frozen=True)"):
    return f"{decorator}\nclass Mine(Model):\n    name = {name!r}\n    {body}\n"


GOOD = '''
@dataclass(frozen=True)
class Good(Model):
    """Does good.

    At length."""
    name = "good"
    amount: int = option(3, "how much", low=1, high=9)
    def fit(self, query, background): ...
'''
OPTION = "def fit(self, query, background): ...\n    size: int"
BROKEN = {
    "missing": ("import nowhere", r"failed to load: ModuleNotFound.* in \w+_missing.py, line 3"),
    "syntax": ("def (", r"failed to load: SyntaxError.*_syntax.py"),
    "exits": ("raise SystemExit(3)", r"failed to load: SystemExit\(3\)"),
    "wordy": ("raise ValueError('one\\ntwo')", "failed to load: ValueError"),
    "raises": (HOOK.format("1 / 0"), "ZeroDivisionError.*line 5"),
    "misspelt": ("@hookimpl\ndef lookalike_plugin(): ...", "unknown hook 'lookalike_plugin'"),
    "unmarked": ("def lookalike_plugins(): return []", "offers nothing.*@hookimpl"),
    "bare": (model("bare") + HOOK.format("Mine"), "not iterable"),
    "instance": (model("one") + HOOK.format("[Mine()]"), r"Expected a subclass.*got Mine\(\)"),
    "stranger": (HOOK.format("[int]"), "Expected a subclass"),
    "nameless": (model(None) + HOOK.format("[Mine]"), "Mine needs a `name`"),
    "spaced": (model("my model") + HOOK.format("[Mine]"), "needs a `name`.*'my model'"),
    "abstract": (model("lazy", "pass") + HOOK.format("[Mine]"), "Mine must define fit"),
    "undecorated": (
        model("plain", f"{OPTION} = option(1, '')", "") + HOOK.format("[Mine]"),
        "needs the decorator",
    ),
    "required": (model("needy", OPTION) + HOOK.format("[Mine]"), "the default of 'size'"),
    "taken": (model("Whitening") + HOOK.format("[Mine]"), "lookalike has the model 'Whitening'"),
    "twice": (model("good") + HOOK.format("[Mine]"), "a_good has the model 'good'"),
}


def install(site, package, source):
    """Write a module, and the record of it that pip would."""
    (site / f"{package}.py").write_text(HEAD + source)
    record_package(site, package, package)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of packages that this process, and those it starts, can import."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    yield folder
    for module in folder.glob("*.py"):
        sys.modules.pop(module.stem, None)


def refusal(call, *given, match, **options):
    with pytest.raises(LookalikeError, match=match) as caught:
        call(*given, **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_package_is_reported_and_breaks_nothing_else(site, fault):
    source, expected = BROKEN[fault]
    install(site, "a_good", GOOD + HOOK.format("[Good]"))
    install(site, f"b_{fault}", source)
    install(site, "c_later", model("later") + HOOK.format("[Mine]"))
    registry = Registry()
    assert registry.resolve(Model, "later").name == "later"
    assert registry.resolve(Model, "good:amount=4").amount == 4
    assert registry.resolve(Model, "whitening") == Whitening()
    (problem,) = registry.problems()
    assert problem.startswith(f"b_{fault} ")
    assert "\n" not in problem
    assert re.search(expected, problem), problem


def test_a_malformed_class_does_not_take_its_package_with_it(site):
    install(site, "mixed", GOOD + HOOK.format("[None, Good]"))
    assert Registry().resolve(Model, "good").amount == 3


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_package_whose_record_has_no_name_goes_by_its_module(site):
    install(site, "a_good", GOOD + HOOK.format("[Good]"))
    (site / "a_good-1.dist-info" / "METADATA").write_text("Version: 1\n")
    assert "a_good" in {offer.package for offer in Registry().offers()}


def test_a_package_is_not_imported_for_a_name_of_ours(site):
    install(site, "a_slow", GOOD + HOOK.format("[Good]"))
    Registry([Shades]).resolve(Model, "whitening")
    assert "a_slow" not in sys.modules


def test_the_command_lists_plugins_and_problems(site):
    install(site, "a_good", GOOD + model("terse") + HOOK.format("[Good, Mine]"))
    install(site, "b_exits", BROKEN["exits"][0])
    done = run("plugins")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    at = lines.index("good (a_good): Does good.")
    assert lines.index("Models") < at < lines.index("Searchers")
    assert lines[at + 1 : at + 3] == ["amount=3 how much (a number from 1 to 9)", "terse (a_good)"]
    assert done.returncode == 0
    assert done.stderr == "b_exits failed to load: SystemExit(3) in b_exits.py, line 3\n"


def test_an_index_says_when_its_feature_has_changed_broken_or_gone(site, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "PYTHONPATH", f"{Path(__file__).parent}{os.pathsep}{TESTS}", prepend=os.pathsep
    )
    monkeypatch.setenv("LOOKALIKE_INDEX", str(tmp_path / "index"))
    folder = fill(tmp_path / "pictures", range(4))
    Index.build(folder, feature=Shades())
    source = "import index_support\nclass Mine(index_support.Shades):\n    identity = {!r}\n"

    def search():
        done = run("search", folder / "1.ppm")
        assert done.returncode == 0 or done.stderr.count("\n") == 1
        return done.stderr if done.returncode else done.stdout

    assert "needs the feature 'shades'" in search()
    install(site, "shady", source.format("1") + HOOK.format("[Mine]"))
    assert "4 matches" in search()
    install(site, "shady", source.format("2") + HOOK.format("[Mine]"))
    assert "The feature 'shades' has changed" in search()
    install(site, "shady", BROKEN["missing"][0])
    assert "the packages that failed to load" in search()


def test_a_class_from_a_script_builds_reopens_and_updates_an_index(tmp_path):
    folder, path = fill(tmp_path / "pictures", range(4)), tmp_path / "index"

    class Capitals(Shades):
        name = "My-Shades"

    before = results(Index.build(folder, path, feature=Capitals(offset=np.float32(0.5))))
    refusal(results, Index(path), match=r"needs the feature 'My-Shades'.*Registry\(\[")
    registry = Registry([Capitals])
    assert results(Index(path, registry=registry)) == before
    fill(folder, [4])
    assert len(results(Index.build(folder, path, registry=registry))) == 5


def test_a_class_from_a_script_is_refused_at_once_if_it_cannot_serve():
    class Changed(Hog):
        """It inherits its name, so its cells would pass for those of `hog`."""

    refusal(Registry, [Changed], match="Changed needs another name: lookalike has the feature")
    refusal(Registry, [Shades()], match="Expected a subclass")
    refusal(Registry, Shades, match="Give a list of classes")
    refusal(Registry, [Feature], match="needs a `name`")


@dataclass(frozen=True)
class Knobs(Whitening):
    name = "knobs"

    C: float = option(1, "as scikit-learn spells it")
    count: int = option(2, "", low=0)
    flag: bool = option(False, "")
    some_text: str = option("", "")


KNOBS = Registry([Knobs])


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("knobs:", Knobs()),
        (" Knobs : C = 0.5 , Flag=YES", Knobs(C=0.5, flag=True)),
        ("knobs:ridge=None", Knobs()),
        (r"knobs:some-text=C:\a,b,count=3", Knobs(some_text=r"C:\a,b", count=3)),
    ],
)
def test_options_are_read_as_people_type_them(spec, expected):
    assert KNOBS.resolve(Model, spec) == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("nobs", "No model named 'nobs'. Did you mean 'knobs'?"),
        ("hog", "No model named 'hog'"),
        ("knobs:count", "Write options as NAME:option=value"),
        ("knobs:=3", "Write options as"),
        ("knobs:count=1,count=2", "given twice"),
        ("knobs:cont=1", "no option 'cont'. Did you mean 'count'?"),
        ("knobs:count=1.5", "type int; got '1.5'"),
        ("knobs:count=", "type int; got ''"),
        ("knobs:count=-1", "a number from 0 up; got -1"),
        ("knobs:luck=11", "a number from 0 to 10; got 11"),
        ("knobs:c=nan", "is finite; got nan"),
        ("knobs:c=inf", "is finite; got inf"),
        ("knobs:flag=maybe", "type bool; got 'maybe'"),
        ("knobs:form=round", "one of ridge, tikhonov; got 'round'"),
        (Knobs, "an instance of its class"),
        (Hog(), "Expected a model's name"),
        (np.eye(9), "Expected a model's name"),
    ],
)
def test_a_bad_name_or_option_gets_one_line(spec, message):
    refusal(KNOBS.resolve, Model, spec, match=re.escape(message))


@pytest.mark.parametrize(
    "options",
    [
        *({"count": value} for value in (1.5, True, None, "3")),
        *({"ridge": value} for value in ([0.1], np.eye(9), "0.1")),
        *({"flag": "no"}, {"flag": 1}, {"some_text": 3}),
    ],
)
def test_a_wrong_type_from_python_gets_one_line(options):
    refusal(Knobs, match="takes a value of type", **options)


def test_numpy_numbers_become_plain_ones():
    knobs = Knobs(C=np.float32(0.5), count=np.int64(3))
    assert json.dumps([knobs.C, knobs.count]) == "[0.5, 3]"


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(0), st.booleans())
def test_a_spec_makes_the_same_plugin(number, count, flag):
    knobs = Knobs(C=number, count=count, flag=flag)
    assert KNOBS.resolve(Model, knobs.spec) == knobs


@given(st.text("cC=,:- 1.e\n", max_size=12))
def test_any_text_gives_a_plugin_or_one_line(text):
    try:
        outcome = KNOBS.resolve(Model, f"knobs:{text}").spec
    except LookalikeError as error:
        outcome = str(error)
    assert "\n" not in outcome


def test_an_edited_feature_is_noticed_without_a_version(planted, tmp_path):
    def tones(power):
        class Tones(Feature):
            name = "tones"
            traits = Traits(cell=32, channels=3, template_cells=9, longest_side=4, picture_cells=60)

            def cells(self, pixels):
                return (pixels[::32, ::32] / np.float32(255)) ** power

        return Registry([Tones])

    Index.build(planted.folder, tmp_path / "index", feature="tones", registry=tones(1))
    assert Index(tmp_path / "index", registry=tones(1)).search(QUERY)
    with pytest.raises(LookalikeError, match="'tones' has changed"):
        Index(tmp_path / "index", registry=tones(2)).search(QUERY)


def test_cells_that_are_not_finite_are_blamed_on_their_feature(planted, tmp_path):
    class Holes(Feature):
        name = "holes"
        traits = Traits(cell=32, channels=3, picture_cells=60)

        def cells(self, pixels):
            return np.full_like(pixels[::32, ::32], np.nan, np.float32)

    with pytest.raises(LookalikeError, match="'holes' gave cells that are not finite"):
        Index.build(planted.folder, tmp_path / "index", feature=Holes())
