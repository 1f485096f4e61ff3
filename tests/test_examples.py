"""The packages and the script in examples/, and the snippets in docs/guide/plugins.md."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lookalike import Box, Hit, Index, Registry, testing
from plugin_support import record_package
from support import FACE, QUERY, photo, run, scene, write_queries, write_set
from web_support import serving

ROOT = Path(__file__).parents[1]
KINDS = {"colour": "feature", "logistic": "model", "faiss": "searcher"}
CHOICES = {"model": "logistic", "searcher": "faiss"}
INSTALLED = {offer.package for offer in Registry().offers()}

needs_examples = pytest.mark.skipif(
    not {f"lookalike-{name}" for name in KINDS} <= INSTALLED and os.environ.get("CI") != "true",
    reason="needs the packages in examples/",
)
needs_resnet = pytest.mark.skipif(
    "lookalike-resnet" not in INSTALLED and os.environ.get("CI") != "true",
    reason="needs examples/lookalike-resnet",
)
needs_hue = pytest.mark.skipif(
    "lookalike-hue" not in INSTALLED and os.environ.get("CI") != "true",
    reason="needs examples/lookalike-hue",
)


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def python(*words, **options):
    command = [sys.executable, *map(str, words)]
    return output(subprocess.run(command, capture_output=True, text=True, check=False, **options))


def found(planted, places):
    """The planted pictures that these names and boxes are right about."""
    return planted.found(Hit("", name, Box(*box), 0, Path(), (0, 0)) for name, box in places)


@pytest.fixture(scope="module")
def labelled(planted, tmp_path_factory):
    """The planted pictures as a set in the objects layout, indexed with the example feature."""
    folder = tmp_path_factory.mktemp("labelled")
    write_set(folder, planted)
    output(run("index", "gallery", "--index=index.zarr", "--feature=colour:hues=9", cwd=folder))
    return folder


@pytest.mark.parametrize("name", [*KINDS, "hue", "resnet"])
def test_an_example_imports_only_public_names(name):
    source = ROOT / "examples" / f"lookalike-{name}" / f"lookalike_{name}.py"
    assert set(re.findall(r"(?:from|import) (lookalike\S*)", source.read_text())) == {"lookalike"}


@needs_examples
@pytest.mark.parametrize("name", KINDS)
def test_an_example_conforms(name):
    getattr(testing, f"check_{KINDS[name]}")(name)


@needs_hue
def test_the_refiner_conforms():
    testing.check_refiner("hue")


@needs_hue
def test_the_refiner_puts_the_colours_of_the_query_first(tmp_path):
    face = photo("astronaut.png").crop(FACE.corners)
    # With its channels swapped, it has the query's very edges. The other is a little out of true.
    faces = {
        "blue.png": Image.merge("RGB", face.split()[::-1]),
        "natural.png": face.rotate(4, Image.Resampling.BICUBIC),
    }
    (tmp_path / "pictures").mkdir()
    for name, pasted in faces.items():
        picture = scene(1)
        picture.paste(pasted, (120, 60))
        picture.save(tmp_path / "pictures" / name)
    Index.build(tmp_path / "pictures", tmp_path / "lookalike.zarr", feature="hog")

    def ranking(*words):
        done = run("search", QUERY, "--box", FACE, "--format=json", *words, cwd=tmp_path)
        return [hit["image"] for hit in json.loads(output(done))]

    assert ranking("--refiner=texture") == ["blue.png", "natural.png"]
    assert ranking("--refiner=texture", "--refiner=hue") == ["natural.png", "blue.png"]


@needs_resnet
def test_the_network_conforms():
    testing.check_feature("resnet")


@needs_resnet
def test_the_network_equals_that_of_transformers():
    import lookalike_resnet as ours
    import torch
    import transformers
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    def our_name(theirs):
        part = theirs.replace("convolution", "conv").replace("normalization", "bn")
        part = re.sub(r"embedder\.embedder\.(\w+)", r"\g<1>1", part)
        part = re.sub(r"encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}", part)
        part = re.sub(r"layer\.(\d)\.(\w+)", lambda m: f"{m[2]}{int(m[1]) + 1}", part)
        return part.replace("shortcut.conv", "downsample.0").replace("shortcut.bn", "downsample.1")

    sizes = {"depths": [2, 2, 2], "hidden_sizes": [64, 128, 256], "layer_type": "basic"}
    model = transformers.ResNetModel(transformers.ResNetConfig(**sizes)).eval()
    weights = load_file(hf_hub_download(ours.MODEL, "model.safetensors", revision=ours.REVISION))
    model.load_state_dict({name: weights[our_name(name)] for name in model.state_dict()})
    pixels = np.asarray(photo("chelsea.png").resize((144, 80)))
    values = torch.tensor((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    grid = model(values.permute(2, 0, 1)[None].float()).last_hidden_state[0].detach()
    expected = (grid / grid.norm(dim=0)).permute(1, 2, 0)
    np.testing.assert_allclose(ours.ResNet().cells(pixels), expected, atol=1e-4)


@needs_examples
def test_a_new_feature_gets_statistics_and_the_fast_searchers(planted, labelled):
    index = Index(labelled / "index.zarr")
    assert (index.info().options, index.info().background) == ({"hues": 9}, "collection")
    fast, plain = (index.search(QUERY, FACE, top=4, searcher=s) for s in ("cascade", "reference"))
    assert planted.found(fast) == set(planted.truth)
    assert fast.scores == pytest.approx(plain.scores, rel=0.02)


@needs_examples
def test_the_three_search_together(planted, labelled):
    words = ["--index=index.zarr", "--model=logistic:cost=0.1", "--searcher=faiss", "--top=4"]
    text = output(run("search", QUERY, "--box", FACE, *words, "--format=csv", cwd=labelled))
    rows = csv.DictReader(text.splitlines())
    places = [(row["image"], [int(row[side]) for side in Box._fields]) for row in rows]
    assert found(planted, places) == set(planted.truth)


@needs_examples
def test_the_three_are_evaluated(labelled):
    words = ["--index=index.zarr", "--method=logistic faiss", "--format=json"]
    report = json.loads(output(run("evaluate", ".", *words, cwd=labelled)))
    (row,) = (row for row in report["methods"] if row["name"] == "colour:hues=9 logistic faiss")
    assert row["figures"]["box_ap100"]["value"] > 0.9


@needs_examples
def test_the_web_page_offers_and_runs_them(planted, labelled):
    with serving(labelled / "gallery") as site:
        offered = site.http.get("/api/choices").json()
        answer = site.search("face2.jpg", planted.truth["face2.jpg"], top=4, **CHOICES)
        assert site.index.info().feature == "colour"
    for kind, name in CHOICES.items():
        assert f"lookalike-{name}" in {plugin["package"] for plugin in offered[f"{kind}s"]}
    places = [(hit["name"], hit["box"]) for hit in answer.raise_for_status().json()["hits"]]
    assert found(planted, places) == set(planted.truth)


@needs_examples
def test_a_cluster_runs_them_as_threads_do(labelled, tmp_path):
    distributed = pytest.importorskip("distributed")
    expected = Index(labelled / "index.zarr").search(QUERY, FACE, top=4, **CHOICES)
    where = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **where) as cluster,
        distributed.Client(cluster) as client,
    ):
        index = Index.build(
            labelled / "gallery", tmp_path / "index", feature="colour:hues=9", scheduler=client
        )
        hits = index.search(QUERY, FACE, top=4, **CHOICES)
    assert [(hit.image, hit.box) for hit in hits] == [(hit.image, hit.box) for hit in expected]
    assert hits.scores == pytest.approx(expected.scores, rel=1e-3)


def test_choose_lambda_recommends_the_best_that_it_lists(index, tmp_path):
    script = ROOT / "examples" / "choose_lambda.py"
    *lines, advice = python(script, index.path, write_queries(tmp_path)).splitlines()
    cosines = {words[1]: float(words[3]) for words in map(str.split, lines)}
    assert cosines[advice.rpartition("=")[2]] == max(cosines.values()) > 0.5


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch):
    text = (ROOT / "docs/guide/plugins.md").read_text(encoding="utf-8")
    blocks = re.findall(r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", text, re.DOTALL)
    for name, _, code in blocks:
        if name:
            (tmp_path / name).write_text(code, encoding="utf-8")
    # What `pip install -e .` would record, without its download of a build backend.
    project = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]
    (module,) = project["entry-points"]["lookalike"].values()
    record_package(tmp_path, project["name"], module)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)

    (commands,) = (code for _, language, code in blocks if language == "sh")
    listed, _, hits = (output(run(*shlex.split(line)[1:])) for line in commands.splitlines())
    assert "middle (lookalike-middle)" in listed
    assert hits.splitlines()[2].endswith("coins.png")
    script = [code for name, language, code in blocks if language == "python" and not name]
    python("-c", "\n".join(script))
    assert len(json.loads(Path("coins.json").read_text())["annotations"]) == 8
