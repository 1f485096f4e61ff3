"""The real network, which the first run downloads."""

import importlib.util
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from lookalike import Box, Example, Index, LookalikeError, Query, overlaps
from lookalike_plugins.features import dinov2
from lookalike_plugins.features.dinov2 import Dinov2
from lookalike_plugins.features.dinov2.checkpoint import locate
from plugin_support import needs_deep
from support import FACE, QUERY, photo


@pytest.fixture(scope="module")
def deep(planted, tmp_path_factory):
    return Index.build(
        planted.folder, tmp_path_factory.mktemp("deep") / "index.zarr", feature="dinov2"
    )


def pixels(name, rows, columns):
    return np.asarray(photo(name).resize((14 * columns, 14 * rows)))


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(LookalikeError, match=r"pip install .*\[deep\]"):
        Dinov2(model="some/other").traits  # noqa: B018


@needs_deep
def test_a_large_grid_is_tiled_without_gaps(monkeypatch):
    image = pixels("astronaut.png", 15, 21)
    whole = Dinov2().cells(image)
    monkeypatch.setattr(dinov2, "_TILE", 14)
    tiled = Dinov2().cells(image)
    np.testing.assert_allclose(np.linalg.norm(tiled, axis=2), 1, atol=1e-3)
    assert (
        np.sum(tiled * whole, axis=2).mean() > np.sum(np.roll(tiled, 1, 1) * whole, axis=2).mean()
    )


@needs_deep
@pytest.mark.parametrize(
    "options",
    [{}, {"searcher": "exact", "refine": False}, {"searcher": "reference"}, {"per_image": 2}],
)
def test_it_finds_planted_objects(deep, planted, options):
    wanted = set(planted.truth)
    assert planted.found(deep.search(QUERY, FACE, top=len(wanted), **options)) == wanted


@needs_deep
def test_it_finds_another_of_the_same_kind_and_fits_the_box(tmp_path):
    (tmp_path / "pictures").mkdir()
    for name in ("camera.png", "coffee.png", "rocket.jpg", "chelsea.png", "coins.png"):
        photo(name).save(tmp_path / "pictures" / name)
    photo("motorcycle_right.png").resize((400, 500)).save(tmp_path / "pictures/squeezed.png")
    index = Index.build(tmp_path / "pictures", tmp_path / "index.zarr", feature="dinov2")
    assert index.search(QUERY, FACE)[0].image == "camera.png"

    query = Query([Example(QUERY.with_name("motorcycle_left.png"), (115, 75, 575, 380))])
    truth = Box(70, 75, 575, 380).scaled(400 / 741, 1)
    plain, fitted = (index.search(query, refine=refine)[0] for refine in (False, True))
    assert fitted.image == "squeezed.png"
    assert overlaps(fitted.box, truth) > max(overlaps(plain.box, truth), 0.7)


@needs_deep
def test_a_search_does_not_load_torch(deep):
    code = (
        "import sys, lookalike; assert lookalike.Index(sys.argv[1]).search(sys.argv[2]);"
        " sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, deep.path, QUERY], check=True)


@needs_deep
def test_the_index_knows_its_model(deep, planted, tmp_path):
    folder = shutil.copytree(locate(Dinov2().model), tmp_path / "model")
    assert Dinov2(model=str(folder)).identity == Dinov2().identity
    with pytest.raises(LookalikeError, match="was made with the feature 'dinov2'"):
        Index.build(planted.folder, deep.path, feature="hog")

    other = shutil.copytree(folder, tmp_path / "other")
    with (other / "model.safetensors").open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"else")
    assert Dinov2(model=str(other)).identity != Dinov2().identity


@needs_deep
def test_a_change_upstream_does_not_change_the_model(tmp_path):
    """A copy of the hub's cache, in which `main` has moved on."""
    pinned, hub = locate(Dinov2().model), tmp_path / "models--facebook--dinov2-small"
    shutil.copytree(pinned, hub / "snapshots" / pinned.name)
    (newer := hub / "snapshots" / ("f" * 40)).mkdir()
    shutil.copy(pinned / "config.json", newer)
    (newer / "model.safetensors").write_bytes(b"other weights")
    (hub / "refs").mkdir()
    (hub / "refs/main").write_text(newer.name)
    code = (
        "from lookalike_plugins.features.dinov2 import Dinov2\n"
        "for feature in Dinov2(), Dinov2('facebook/dinov2-small@main'): print(feature.identity)"
    )
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    output = subprocess.check_output([sys.executable, "-c", code], env=offline, text=True)
    default, chosen = output.splitlines()
    assert default == "weights ae1e99fcefd534ed"  # as every index made so far records it
    assert chosen != default


@needs_deep
def test_a_missing_model_is_explained(planted, tmp_path):
    for model in (tmp_path, tmp_path / "nowhere"):
        with pytest.raises(LookalikeError, match="dinov2:model=FOLDER"):
            Index.build(planted.folder, tmp_path / "index.zarr", feature=f"dinov2:model={model}")
