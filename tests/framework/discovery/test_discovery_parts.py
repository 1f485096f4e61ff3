import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lookalike import make_correspondences
from lookalike.discovery import families
from lookalike.discovery.growth import COPY
from lookalike.discovery.links import links_of
from lookalike.discovery.motifs import Motifs

SIZES = np.array([[600.0, 400], [500, 700]])


def correspondences(first, second, scales, turns):
    frames = np.zeros((len(first), 2, 4))
    frames[:, 0, :2], frames[:, 1, :2] = first / SIZES[0], second / SIZES[1]
    frames[..., 2] = np.column_stack([np.full(len(first), 2), 2 * scales]) / SIZES.prod(1) ** 0.5
    frames[:, 1, 3] = turns
    return make_correspondences([(0, 1)] * len(first), frames, np.ones(len(first)))


@given(st.integers(0, 999), st.floats(0, 6.28), st.floats(0.6, 1.5), st.floats(0.75, 1))
def test_a_link_has_the_planted_map_and_chance_makes_none(seed, turn, scale, squeeze):
    random, (cos, sin) = np.random.default_rng(seed), (np.cos(turn), np.sin(turn))
    linear = scale * np.array([[cos, -sin], [sin, cos]]) * [squeeze, 1]
    own = random.uniform(100, 220, (30, 2))
    images = (own - 160) @ linear.T + 300
    wobble = random.normal(0, 0.08, (2, 30))
    planted = correspondences(own, images, scale * squeeze**0.5 + wobble[0], turn + wobble[1])
    stray = random.uniform(size=(2, 100, 2)) * SIZES[:, np.newaxis]
    chance = correspondences(*stray, random.uniform(0.5, 2, 100), random.uniform(0, 6.28, 100))
    (link,) = links_of(SIZES, np.concatenate([chance, planted]))
    assert np.abs(own @ link["map"][:2, :2].T + link["map"][:2, 2] - images).max() < 3
    assert 24 <= link["support"] <= 32
    assert np.abs(link["boxes"][0] - (100, 100, 120, 120)).max() < 50
    assert not len(links_of(SIZES, chance))


def test_a_spill_tree_keeps_near_signatures_together(monkeypatch):
    monkeypatch.setattr(families, "_LEAF", 100)
    random = np.random.default_rng(0)
    signatures = np.tile(random.normal(size=(500, 20)), (2, 1)) + random.normal(0, 0.03, (1000, 20))
    leaves = [set(leaf) for leaf in families._leaves(signatures, np.arange(1000))]
    assert max(map(len, leaves)) <= 100
    assert all(any({at, at + 500} <= leaf for leaf in leaves) for at in range(500))


def copies(pictures, box=(10, 10, 100, 100), support=50, verified=True):
    table, (x, y, width, height) = np.zeros(len(pictures), COPY), box
    table["picture"], table["box"], table["support"], table["score"] = pictures, box, support, 30
    table["pose"], table["verified"] = [[width, 0, x], [0, height, y], [0, 0, 1]], verified
    table["outline"] = np.resize([[0, 0], [1, 1]], table["outline"].shape[1:])
    return table


def motifs_of(*found):
    motifs = Motifs(np.full((9, 2), 500.0))
    for each in found:
        motifs.add(each)
    return [each["picture"].tolist() for each in motifs.ranked()]


def test_one_thing_from_two_seeds_is_one_motif():
    assert motifs_of(copies([0, 1, 2]), copies([3, 1, 2])) == [[0, 1, 2, 3]]


def test_a_copy_that_joins_a_motif_takes_its_extent():
    motifs = Motifs(np.full((9, 2), 500.0))
    motifs.add(copies([0, 1]))
    motifs.add(copies([2, 0, 1], (30, 10, 70, 100)))
    assert np.allclose(motifs.ranked()[0]["box"], [(10, 10, 100, 100)] * 3)


def test_a_doubtful_copy_goes_to_the_motif_that_is_sure_of_it():
    first = copies([0, 1, 2, 3, 4], support=[90, 50, 5, 40, 40], verified=[1, 1, 1, 0, 0])
    assert motifs_of(first, copies([2, 3])) == [[0, 1, 4], [2, 3]]


def test_it_does_so_even_if_that_motif_has_looser_boxes():
    first = copies([0, 1, 2], verified=[1, 1, 0])
    assert sorted(motifs_of(first, copies([2, 3], (0, 0, 150, 150)))) == [[0, 1], [2, 3]]


def test_a_part_is_no_motif_but_a_stamp_on_a_form_is():
    part, form = copies([0, 1], (30, 30, 40, 40), 20), copies([0, 1, 2], (0, 0, 500, 500))
    assert motifs_of(part, copies([0, 1, 2])) == [[0, 1, 2]]
    assert motifs_of(form, part) == [[0, 1, 2], [0, 1]]
