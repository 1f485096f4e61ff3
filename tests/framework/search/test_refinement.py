"""Refiners chain, and see what they are promised."""

from dataclasses import dataclass

import numpy as np
import pytest

from lookalike import Box, LookalikeError, Refiner, option, overlaps
from lookalike.evaluation import as_table, evaluate
from support import FACE, QUERY, run, write_set


@dataclass(frozen=True)
class Affine(Refiner):
    name = "affine"

    times: float = option(1.0, "")
    plus: float = option(0.0, "")

    def refine(self, plan, candidates, apart):
        candidates["score"] = self.times * candidates["score"] + self.plus
        return candidates


def refiner(function):
    return type("Own", (Refiner,), {"name": "own", "refine": lambda _, *given: function(*given)})()


def search(index, **options):
    return index.search(QUERY, FACE, using="hog", **options)


def test_refiners_run_in_the_order_given(index):
    plain = search(index, refine=False)
    assert search(index, refiners=[]) == plain
    assert search(index, refiners="texture") == search(index) != plain
    twice, more = Affine(times=2), Affine(plus=1)
    np.testing.assert_allclose(
        search(index, refiners=[twice, more]).scores, 2 * plain.scores + 1, 1e-5
    )
    np.testing.assert_allclose(
        search(index, refiners=[more, twice]).scores, 2 * plain.scores + 2, 1e-5
    )
    after = search(index, refiners=["texture", more]).scores
    np.testing.assert_allclose(after, search(index).scores + 1, 1e-5)
    assert search(index, refiners=[more, "texture"]).scores[0] < after[0]  # it is averaged down


def test_the_usual_refiners_follow_the_routes_and_the_model(index):
    assert index.refiners() == ["texture", "align"]
    assert index.refiners(using="hog") == ["texture"]
    assert index.refiners(using="keypoints") == ["align"]
    assert index.refiners(refine=False) == index.refiners(model="esvm") == []
    assert index.search(QUERY, FACE, refine=False) == search(index, refine=False)


def test_a_refiner_may_drop_candidates_and_move_boxes(index):
    def shrink(context, candidates, apart):
        candidates["box"][:, 2:] /= 2
        candidates["score"][1] = -np.inf
        return candidates[:3]

    plain, hits = search(index, refine=False), search(index, refiners=[refiner(shrink)])
    assert [hit.image for hit in hits] == [plain[0].image, plain[2].image]
    assert hits[0].box.width == pytest.approx(plain[0].box.width / 2, abs=1)
    np.testing.assert_allclose(np.ptp(hits[0].corners, axis=0), hits[0].box[2:], atol=1)


def test_a_refiner_gets_the_cells_and_pixels_of_any_candidate(index, planted):
    def rescore(context, candidates, apart):
        template = context.probes[0].template
        candidates["score"] = (
            np.tensordot(context.cells(candidates), template.weights, 3) + template.bias
        )
        for candidate in candidates[:4]:
            box = Box(*candidate["box"])
            seen.append(context.pixels(candidate, box).in_pixels(box) == box)
        return candidates

    seen = []
    hits = index.search(QUERY, FACE, using="keypoints", refiners=[refiner(rescore)], top=4)
    assert planted.found(hits) == set(planted.truth)  # one of them mirrored
    assert min(hits.scores) > 10
    assert seen == [True] * 4


def test_a_scans_hit_has_the_corners_of_its_turn(index):
    hit = search(index, angles=(each for each in [90]), mirror=False)[0]
    (left, bottom), (_, top), (right, _), _ = hit.corners
    assert overlaps((left, top, right - left, bottom - top), hit.box)[0, 0] > 0.8
    assert (hit.angle, hit.verified) == (90, False)


def test_mistakes_are_named(index):
    def spoil(context, candidates, apart):
        candidates["score"] = np.nan
        return candidates

    for message, options in {
        "No refiner named 'textur'. Did you": {"refiners": ["textur"]},
        "no calibrated score, so it takes no refiner": {"refiners": "texture", "model": "dot"},
        "`refiners=` or `refine=False`": {"refiners": "texture", "refine": False},
        "'own' must return its candidates": {"refiners": [refiner(lambda *_: None)]},
        "'own' gave a score or box that is not finite": {"refiners": [refiner(spoil)]},
    }.items():
        with pytest.raises(LookalikeError, match=message):
            search(index, **options)


def test_the_command_line_speaks_of_flags(index):
    said = run("search", QUERY, "--index", index.path, "--using", "dinov2").stderr
    assert said.endswith("Index its folder with --add dinov2.\n")


def test_evaluate_shows_each_methods_refiners(planted, index, tmp_path):
    write_set(tmp_path / "set", planted)
    methods = ["whitening", "hog", "dot", "hog keypoints align"]
    report = evaluate(tmp_path / "set", methods, index=index.path)
    assert [(result.name, result.refiners) for result in report.results] == [
        ("hog keypoints whitening cascade", ["texture", "align"]),
        ("hog whitening cascade", ["texture"]),
        ("hog dot cascade", []),
        ("hog keypoints whitening cascade align", ["align"]),
    ]
    assert "refiners: none" in as_table(report)
