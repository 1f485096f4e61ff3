"""The plumbing on tiny generated weights, and the real network once."""

import json
import shutil
import string
import subprocess
import sys

import numpy as np
import pytest

from lookalike import Box, Example, Index, LookalikeError, Query, Quota, Rows, overlaps, repeat
from lookalike.testing.matchers import votes_in
from lookalike_plugins.matchers.owlvit.matcher import OwlVit
from lookalike_plugins.matchers.owlvit.query import Plan
from lookalike_plugins.matchers.owlvit.regions import (
    Regions,
    Space,
    directions,
    fit_vocabulary,
    products,
    unit,
)
from lookalike_plugins.matchers.owlvit.screening import with_words
from plugin_support import needs_deep
from support import QUERY, photo, scene

pytestmark = [needs_deep, pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    import torch
    from transformers import OwlViTConfig, OwlViTForObjectDetection

    folder, letters = tmp_path_factory.mktemp("tiny"), string.ascii_lowercase
    tokens = [*letters, *(f"{each}</w>" for each in letters), "<|startoftext|>", "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({each: n for n, each in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    (folder / "tokenizer_config.json").write_text("{}")
    small = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 128}
    text = small | {"hidden_size": 32, "vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53}
    vision = small | {"hidden_size": 128, "image_size": 256, "patch_size": 32}
    torch.manual_seed(0)
    config = OwlViTConfig(text_config=text, vision_config=vision, projection_dim=32)
    network = OwlViTForObjectDetection(config)
    for weights in network.parameters():
        if weights.ndim == 2:
            torch.nn.init.normal_(weights, std=weights.shape[1] ** -0.5)
    network.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def tiny_index(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for seed in range(4):
        scene(seed).save(folder / f"{seed}.png")
    matcher = f"owlvit:model={tiny},tokens=64"
    return Index.build(folder, tmp_path_factory.mktemp("index"), feature="hog", add=matcher)


@pytest.mark.parametrize(
    ("precision", "error"), [("float32", 1e-4), ("int8", 0.1), ("bfloat16", 0.1)]
)
def test_regions_and_words_give_the_logits_of_transformers(tiny, precision, error):
    import torch
    from transformers import CLIPTokenizer, OwlViTForObjectDetection, OwlViTImageProcessorPil

    from lookalike_plugins.matchers.owlvit.network import Reader

    image = photo("astronaut.png")
    inputs = OwlViTImageProcessorPil(size={"height": 256, "width": 256})(image, return_tensors="pt")
    words = CLIPTokenizer.from_pretrained(tiny)(["a photo of a cat"], return_tensors="pt")
    with torch.inference_mode():
        theirs = OwlViTForObjectDetection.from_pretrained(tiny)(**inputs, **words)
    ours = OwlVit(str(tiny), 64, precision).regions(np.asarray(image))
    logits = (ours.embeddings @ Reader(str(tiny))("Cat") + ours.shifts) * ours.scales
    np.testing.assert_allclose(logits, theirs.logits[0, :, 0], atol=error, rtol=error)
    centres, sides = np.hsplit(theirs.pred_boxes[0].numpy(), 2)
    np.testing.assert_allclose(ours.boxes[:, :2], (centres - sides / 2).clip(0), atol=error / 5)


def random_regions(seed, count=30, channels=64):
    random = np.random.default_rng(seed)
    boxes = random.uniform(0.1, 0.5, (count, 4))
    embeddings = unit(random.normal(0.3, np.linspace(0.2, 1, channels), (count, channels)))
    return Regions(*map(np.float32, (boxes, embeddings, np.zeros(count), np.ones(count))))


def test_four_bit_rows_give_nearly_the_products_of_their_embeddings():
    space, regions = Space(fit_vocabulary(map(random_regions, range(9)))), random_regions(99)
    columns, standard = space.columns(regions), space.standard(regions.embeddings)
    weights = np.random.default_rng(0).normal(size=(3, 64)).astype(np.float32)
    exact = weights @ standard.T
    assert np.std(products(columns, weights) - exact) < 0.15 * exact.std()
    assert (np.sum(directions(columns, space.gains) * unit(standard * space.gains), 1) > 0.98).all()
    words = unit(weights[0])
    through = standard @ space.weights_for(words) + words @ space.mean
    np.testing.assert_allclose(through, regions.embeddings @ words, atol=1e-3)


def test_proposals_are_the_best_regions_of_the_best_pictures_asked_for():
    pictures = list(map(random_regions, range(6)))
    space = Space(fit_vocabulary(pictures))
    described = list(map(space.columns, pictures))
    wanted = directions(described[4], space.gains)
    plan = Plan(space.gains, wanted[7:8], wanted[:0], None)
    rows, asked = Rows.of(described, np.tile([200, 100], (6, 1))), np.array([1, 2, 4, 5])
    found = plan.propose(rows, asked, Quota(2, 3))
    naive = sorted((sorted(plan.log_odds(described[at]))[-2:][::-1] for at in asked), reverse=True)
    np.testing.assert_allclose(sorted(found["score"]), sorted(np.ravel(naive[:3])), atol=1e-4)
    np.testing.assert_allclose(
        found["box"][0], pictures[4].boxes[7] * [200, 100, 200, 100], atol=0.1
    )

    both = Plan(space.gains, wanted[7:9], wanted[:0], None).log_odds(described[4])
    less = Plan(space.gains, wanted[7:9], wanted[8:9], None).log_odds(described[4])
    assert less[8] < both[8] - 1
    assert less[7] == both[7]


@pytest.mark.parametrize("channels", [32, 256])
def test_votes_follow_the_scores(channels):
    pictures = [random_regions(seed, 3, channels) for seed in range(200)]
    space = Space(fitted := fit_vocabulary(pictures))
    described = list(map(space.columns, pictures))
    vocabulary, rows = with_words(fitted, described), Rows.of(described, np.ones((200, 2)))
    wanted, words = (
        directions(described[4], space.gains),
        space.weights_for(pictures[9].embeddings[0]),
    )
    for own, positives, read in ((4, wanted[:1], None), (9, wanted[:0], (words, 0))):
        plan = Plan(space.gains, positives, wanted[:0], read, vocabulary)
        votes = votes_in(OwlVit(), plan, rows, vocabulary)
        scores = [plan.log_odds(each).max() for each in described]
        assert np.corrcoef(votes, scores)[0, 1] > 0.5
        few = votes_in(OwlVit(), plan, rows, vocabulary, 10**9)
        assert votes.argmax() == few.argmax() == own
        assert np.count_nonzero(few) < 150
    assert OwlVit().post(rows, fitted) is None


def test_indexed_examples_need_no_network(tiny_index):
    hits = tiny_index.search(text="cat", per_image=3)
    examples = [[str(hit.path), hit.box] for hit in hits[:2]]
    script = (
        "import json, sys, lookalike as l\n"
        "right, wrong = (l.Example(*each) for each in json.loads(sys.argv[2]))\n"
        "hits = l.Index(sys.argv[1]).search(l.Query([right], [wrong]), using='owlvit')\n"
        "print(json.dumps([hits[0].image, hits[0].box, 'torch' in sys.modules]))"
    )
    words = [sys.executable, "-c", script, tiny_index.path, json.dumps(examples)]
    image, box, ran = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    assert (image, Box(*box), ran) == (hits[0].image, hits[0].box, False)


def test_words_and_boxes_share_a_pass_and_words_learn_from_marks(tiny_index):
    queries = [Query(text=" a   cat "), Query([Example(QUERY)], name="box"), Query(text="dog")]
    together = tiny_index.search(queries, per_image=2).by_query()
    assert list(together) == ["a cat", "box", "dog"]
    assert together == {query.name: tiny_index.search(query, per_image=2) for query in queries}
    assert together["dog"].scores.tolist() != together["a cat"].scores.tolist()
    last = together["dog"][-1]
    taught = tiny_index.search(queries[2].with_feedback([last]), per_image=2)
    assert [hit.box for hit in taught].index(last.box) < len(taught) - 1
    assert tiny_index.search(text="dog", per_image=2, refine=False) == together["dog"]


def test_words_are_cited_and_repeated(tiny, tiny_index, tmp_path):
    hits = tiny_index.search(Query(text="dog").with_feedback(tiny_index.search(text="dog")[-1:]))
    hits.save(report := tmp_path / "report.html")
    assert str(tiny.parent) not in report.read_text("utf-8")
    again = repeat(report, tiny_index)
    assert (again.same_hits, again.hits) == (True, hits)


def test_what_cannot_be_searched_by_words_is_named(tiny_index, index):
    with pytest.raises(LookalikeError, match=r"lookalike index .* --add owlvit"):
        index.search(text="a cat")
    with pytest.raises(LookalikeError, match="`using=` leaves out"):
        tiny_index.search(text="a cat", using="hog")
    with pytest.raises(LookalikeError, match="14 short English words at most"):
        tiny_index.search(text="cat " * 20)
    with pytest.raises(LookalikeError, match="or else words"):
        tiny_index.search(text=" ")


def test_a_model_that_is_broken_or_of_another_kind_is_refused(tiny, tmp_path):
    pixels = np.zeros((9, 9, 3), np.uint8)
    cut, other = (shutil.copytree(tiny, tmp_path / name) for name in ("cut", "other"))
    (cut / "model.safetensors").write_bytes((tiny / "model.safetensors").read_bytes()[:999])
    (other / "config.json").write_text('{"model_type": "dinov2"}')
    assert OwlVit(str(cut)).identity != OwlVit(str(tiny)).identity
    with pytest.raises(LookalikeError, match="Cannot load the model"):
        OwlVit(str(cut)).regions(pixels)
    with pytest.raises(LookalikeError, match="not an OWL-ViT model"):
        OwlVit(str(other)).regions(pixels)


def test_the_real_network_finds_kinds_and_words_and_knows_when_there_is_none(tmp_path):
    (tmp_path / "pictures").mkdir()
    for name in ("camera.png", "coffee.png", "chelsea.png", "motorcycle_right.png"):
        photo(name).save(tmp_path / "pictures" / name)
    index = Index.build(tmp_path / "pictures", tmp_path / "index", feature="hog", add="owlvit")
    rows = next(iter(index.snapshots.open().snapshot.rows("owlvit").values())).rows()
    assert sum(column.nbytes for column in rows.columns.values()) <= 4 * 12_000

    (found,) = index.search(text="motorbike", per_image="all")
    assert found.image == "motorcycle_right.png"
    assert overlaps(found.box, Box(70, 75, 575, 380)) > 0.7
    assert not index.search(text="a giraffe", per_image="all")
    assert index.search(QUERY, (20, 15, 345, 497))[0].image == "camera.png"
