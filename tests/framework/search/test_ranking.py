"""One ranking from several sources, and each hit's confidence."""

from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image

from lookalike import Index, Matcher, make_candidates
from lookalike.search.confidence import Scale, chance
from support import FACE, QUERY, photo, plant, scene

pytestmark = pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")


@dataclass(frozen=True)
class Corner(Matcher):
    """Is all but sure that every picture has one of the kind in its top left corner."""

    name = "corner"
    finds_kinds = True

    def describe(self, picture, vocabulary, min_size):
        return {"nothing": np.zeros(1)}

    def plan(self, examples, vocabulary):
        return True

    def propose(self, plan, rows, pictures, quota):
        poses = np.tile(20 * np.eye(2, 3), (len(pictures), 1, 1))
        return make_candidates(pictures, poses, np.full(len(pictures), 4.0))


@pytest.fixture(scope="module")
def mixed(planted, tmp_path_factory):
    return Index.build(planted.folder, tmp_path_factory.mktemp("mixed"), add=Corner())


def test_a_matcher_of_kinds_leaves_copies_as_they_were_and_is_not_likely_beside_them(
    mixed, planted
):
    before = mixed.search(QUERY, FACE, using="hog,keypoints", per_image="all")
    assert planted.found(before) == set(planted.truth)
    assert all(hit.verified and hit.confidence > 0.95 for hit in before)
    assert mixed.search(QUERY, FACE, per_image="all") == before
    rest = mixed.search(QUERY, FACE)[len(before) :]
    assert all(0 < hit.confidence < 0.5 and hit.score < 5 for hit in rest)


def test_an_example_that_finds_only_itself_leaves_things_of_its_kind_likely(planted, tmp_path):
    (tmp_path / "pictures").mkdir()
    names = ("face0.jpg", "plain1.jpg", "plain2.jpg")
    for name in names:
        (tmp_path / "pictures" / name).write_bytes((planted.folder / name).read_bytes())
    index = Index.build(tmp_path / "pictures", tmp_path / "index", add=Corner())
    hits = index.search(index.folder / "face0.jpg", planted.truth["face0.jpg"], per_image="all")
    assert hits[0].verified
    assert [hit.confidence for hit in hits[1:]] == pytest.approx([float(chance(4))] * 3, abs=1e-4)


def test_every_likely_match_is_none_for_what_is_absent(index):
    assert not index.search(photo("text.png"), per_image="all")
    assert all(hit.confidence < 0.5 for hit in index.search(photo("text.png")))
    assert index.search(photo("text.png"), per_image="all", min_score=0, top=1)


@pytest.mark.parametrize("using", ["hog", "hog,keypoints"])
def test_no_box_changes_with_per_image(tmp_path, using):
    (tmp_path / "pictures").mkdir()
    for seed in range(2):
        picture = scene(seed, (640, 300))
        for n in range(4):
            plant(picture, 10 + 150 * n, 20 + 30 * n, 120 + 10 * n + seed, angle=2 * n)
        picture.save(tmp_path / f"pictures/{seed}.png")
    Image.new("L", (300, 200), 99).save(tmp_path / "pictures/blank.png")
    index = Index.build(tmp_path / "pictures", tmp_path / "index")
    one, two, every = (
        {(hit.image, hit.box) for hit in index.search(QUERY, FACE, per_image=n, top=2, using=using)}
        for n in (1, 2, "all")
    )
    assert one < two < every


def test_a_model_without_a_calibrated_score_has_no_confidence(index):
    assert index.search(QUERY, FACE, model="euclidean", top=1)[0].confidence is None


@pytest.mark.parametrize(
    ("scores", "even"), [([], 5), ([40, 30], 5), ([40, 6, 5, 4], 5), ([40, 21, 20, 9, 8], 12)]
)
def test_a_match_must_come_near_the_leaders_but_not_near_a_stray_copy(scores, even):
    poses = np.tile(np.eye(2, 3), (len(scores), 1, 1))
    scale = Scale.of(5, make_candidates(range(len(scores)), poses, scores))
    assert scale.even == pytest.approx(even)
    np.testing.assert_allclose(scale.scores(chance(scale.log_odds([1, 9]))), [1, 9])
