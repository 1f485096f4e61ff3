"""Two impressions differ where their block does, and nowhere else."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from lookalike import Box, Comparison, Example, Hit, LookalikeError, Query
from print_support import BLOCK, CRACK, LETTER, impressions
from support import FACE, QUERY


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prints")
    return Comparison(Example(folder / "query.png", BLOCK), impressions(folder))


def part(overlay, box):
    left, top, right, bottom = box._replace(x=box.x - BLOCK.x, y=box.y - BLOCK.y).corners
    return overlay.change[top:bottom, left:right]


def test_a_crack_and_a_changed_letter_show_and_nothing_else(flawed):
    overlay = flawed.render()
    assert overlay.query.shape == overlay.hit.shape == overlay.difference.shape == (400, 600, 3)
    crack, letter = part(overlay, CRACK), part(overlay, LETTER)
    assert np.mean(crack[20:180].max(axis=1) > 0.5) > 0.95
    assert min(np.sum(letter > 0.5), np.sum(letter < -0.5)) > 30
    crack[:], letter[:] = 0, 0
    assert np.sum(abs(overlay.change) > 0.5) == 0


@pytest.mark.parametrize("how", [{"warp": 4, "angle": 200}, {"zoom": 0.55}])
def test_ink_light_and_warped_paper_are_no_change(tmp_path, how):
    hit = impressions(tmp_path, flawed=False, **how)
    comparison = Comparison(Example(tmp_path / "query.png", BLOCK), hit)
    assert comparison.correlation > 0.85
    assert np.sum(abs(comparison.render().change) > 0.5) == 0


def test_heavier_inking_is_not_taken_for_a_shift(tmp_path):
    hit = impressions(tmp_path, spread=1)
    overlay = Comparison(Example(tmp_path / "query.png", BLOCK), hit).render()
    assert np.sum(part(overlay, LETTER) < -0.5) > 30
    assert np.mean(abs(part(overlay, Box(105, 300, 440, 175))) > 0.5) < 0.001


def test_a_region_is_that_part_of_the_whole(flawed):
    region = flawed.render(LETTER)
    assert np.abs(region.change - part(flawed.render(), LETTER)).mean() < 0.01
    assert flawed.render(LETTER, side=300).hit.shape == (300, 210, 3)
    assert flawed.render((0, 0, 5000, 5000), side=50).region == BLOCK.grown(60)
    with pytest.raises(LookalikeError, match="no pixel"):
        flawed.render((900, 900, 10, 10))


@pytest.mark.parametrize("box", [Box(0, 50, 500, 3), Box(50, 50, 8, 8), Box(0, 0, 512, 512)])
def test_a_box_of_any_shape_equals_itself(box):
    comparison = Comparison(
        Example(QUERY, box), Hit("", "", box, 1, QUERY, (512, 512), verified=True)
    )
    assert not comparison.render((0, 0, 512, 512)).change.any()


def test_what_lies_off_the_hits_picture_is_no_change(tmp_path):
    Image.open(QUERY).crop((220, 0, 512, 512)).save(path := tmp_path / "cut.png")
    hit = Hit("", path.name, FACE._replace(x=FACE.x - 220), 1, path, (292, 512))
    comparison = Comparison(Example(QUERY, FACE), hit)
    assert not comparison.render().change.any()
    assert comparison.render((*FACE[:2], 10, 10)).hit.min() == 255


def test_a_negative_is_compared_as_its_positive(flawed, tmp_path):
    ImageOps.invert(Image.open(flawed.hit.path)).save(path := tmp_path / "negative.png")
    query = Example(flawed.hit.path.with_name("query.png"), BLOCK)
    change = Comparison(query, replace(flawed.hit, path=path)).render().change
    assert np.abs(change - flawed.render().change).mean() < 0.002


def test_the_copies_of_a_search_lie_on_their_query_and_on_each_other(index):
    query = Query([Example(QUERY, FACE)])
    *copies, other = index.search(query, top=5)
    (mirrored,) = (hit for hit in copies if hit.mirrored)
    for hit in copies:
        assert Comparison(query, hit).correlation > 0.8
        assert Comparison(mirrored, hit).correlation > 0.8
    with pytest.raises(LookalikeError, match="cannot be laid"):
        Comparison(query, other)
    with pytest.raises(LookalikeError, match="Words"):
        Comparison(Query(text="a face"), other)
