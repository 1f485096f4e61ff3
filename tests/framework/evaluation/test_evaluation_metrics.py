"""Average precision against peers and plain loops, and the rules of each protocol."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike import Box, LookalikeError, Query, overlaps
from lookalike.core.queries import Example
from lookalike.evaluation import (
    Curve,
    LabelledBox,
    LabelledQuery,
    LabelledSet,
    ScoredBox,
    average_precisions,
    detection_curves,
    label_by_neighbours,
)
from lookalike.evaluation.metrics import objects_figures, truth_by_label
from lookalike.evaluation.protocols import Oxford, Retrieval, Success
from lookalike.evaluation.rankings import by_chance
from lookalike.evaluation.results import Report, Result, estimate

HERE, THERE = Box(0, 0, 40, 40), Box(100, 100, 40, 40)


def ranked(*images):
    return [ScoredBox(image, HERE, -place) for place, image in enumerate(images)]


def random_detections(seed, spacing, difficult):
    """Objects in a row, with near misses, doubles and wrong classes."""
    random, boxes, found = np.random.default_rng(seed), [], []
    for image in map(str, range(25)):
        for place in range(random.integers(4)):
            box, label = Box(spacing * place, 10, 40, 50), str(random.choice(["a", "b"]))
            boxes.append(LabelledBox(image, box, label, bool(random.random() < difficult)))
            for _ in range(random.integers(4)):
                near = Box(*(box + random.normal(0, 6, 4)))
                found.append(
                    ScoredBox(image, near, random.random(), str(random.choice([label, "a"])))
                )
    return found, boxes


def naive_voc(found, boxes, label):
    taken, right, points = set(), 0, []
    wanted = sum(each.label == label and not each.difficult for each in boxes)
    for hit in sorted((each for each in found if each.label == label), key=lambda h: -h.score):
        rivals = [each for each in boxes if (each.image, each.label) == (hit.image, label)]
        best = max(rivals, key=lambda each: overlaps(each.box, hit.box)[0, 0], default=None)
        if best and overlaps(best.box, hit.box)[0, 0] >= 0.5:
            if best.difficult:
                continue
            right += best not in taken
            taken.add(best)
        points.append((right, right / (len(points) + 1)))

    def peak(least):
        return max((precision for count, precision in points if count >= least), default=0)

    eleven = np.mean([peak(tenth * wanted / 10) for tenth in range(11)])
    return eleven, np.mean([peak(count) for count in range(1, wanted + 1)])


@given(st.integers(0, 10**6))
def test_voc_ap_is_that_of_a_plain_loop(seed):
    found, boxes = random_detections(seed, spacing=12, difficult=0.2)
    eleven = average_precisions(found, boxes)
    envelope = average_precisions(found, boxes, eleven_point=False)
    assert eleven
    for label in eleven:
        assert (eleven[label], envelope[label]) == pytest.approx(naive_voc(found, boxes, label))


@pytest.mark.parametrize("seed", range(3))
def test_voc_ap_is_that_of_pycocotools(seed):
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))
    # The two differ by design only where objects overlap each other.
    found, boxes = random_detections(seed, spacing=100, difficult=0)

    def record(each):
        return {"image_id": int(each.image), "category_id": ord(each.label), "bbox": [*each.box]}

    truth = coco.COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": number} for number in range(25)],
        "categories": [{"id": ord(label)} for label in "ab"],
        "annotations": [
            record(each) | {"id": number, "area": 2000, "iscrowd": 0}
            for number, each in enumerate(boxes, 1)
        ],
    }
    truth.createIndex()
    theirs = truth.loadRes([record(each) | {"score": each.score} for each in found])
    for label, curve in detection_curves(found, boxes).items():
        steps = np.arange(1, curve.wanted + 1) / curve.wanted
        for recalls, ours in ((np.arange(11) / 10, curve.eleven_point), (steps, curve.envelope)):
            peer = cocoeval.COCOeval(truth, theirs, "bbox")
            peer.params.catIds, peer.params.iouThrs = [ord(label)], np.array([0.5])
            peer.params.recThrs = recalls - 1e-9
            peer.evaluate()
            peer.accumulate()
            assert ours == pytest.approx(peer.eval["precision"][0, :, 0, 0, -1].mean())


@given(st.lists(st.booleans(), min_size=1, max_size=60).filter(any))
def test_oxford_ap_is_the_area_under_scikit_learns_curve(right):
    from sklearn.metrics import auc, precision_recall_curve

    precision, recall, _ = precision_recall_curve(right, -np.arange(len(right)))
    assert Curve.of(right, sum(right)).trapezoid == pytest.approx(auc(recall, precision))
    assert Curve.of(right, 2 * sum(right)).trapezoid == pytest.approx(auc(recall, precision) / 2)


def test_nothing_found_scores_nothing():
    boxes = [LabelledBox("1", HERE, "a"), LabelledBox("1", HERE, "hard", True)]
    assert average_precisions([], boxes) == {"a": 0}
    assert Curve.of([], 0).envelope == Curve.of([], 3).trapezoid == 0


def test_the_four_figures_by_hand():
    boxes = [LabelledBox(name, HERE, "a", name == "hard") for name in ("1", "2", "3", "hard")]
    found = [*ranked("hard", "1", "none", "2", "1"), ScoredBox("3", THERE, 9), *ranked("3")]
    figures, _ = objects_figures(found, truth_by_label(boxes)["a"])
    assert figures == pytest.approx(
        {"box_p10": 0.2, "box_ap100": (1 / 2 + 2 / 4) / 3, "image_p10": 0.4, "image_success10": 1}
    )


def test_neighbours_vote():
    hits, labels = ranked("x", "1", "1", "2", "3"), {"1": "cat", "2": "dog", "3": ["dog", "hat"]}
    votes = [label_by_neighbours(hits, labels, k) for k in (1, 2, 3, 4)]
    assert votes == [None, "cat", "cat", "dog"]
    with pytest.raises(LookalikeError, match="at least 1"):
        label_by_neighbours(hits, labels, 0)


def test_oxford_drops_junk_and_counts_the_own_picture_only_in_map():
    others = [f"other{n}" for n in range(10)]
    query = Query([Example("own")])
    asked = LabelledQuery(query, "tower", "own", frozenset({"own", "good"}), frozenset({"junk"}))
    tags = (("own", "tower"), ("good", "tower"), ("other1", "gate"))
    gallery = LabelledSet(Path(), "oxford", Path(), (), queries=(asked,), tags=tags)
    protocol = Oxford(gallery, None, None, 0)

    def judge(*images):
        return protocol.judge(protocol.trials[0], ranked(*images))[0]

    assert judge("own", "junk", "good")["map"] == 1
    late = judge("own", *others, "good", "junk")
    assert [late[key] for key in ("success10", "junk_success10", "knn1", "knn35")] == [0, 0, 0, 0]
    just = judge("own", "junk", *others[1:], "good")
    assert just["success10"] == 1
    assert judge("own", "good", *others[1:], "junk")["junk_success10"] == 1
    assert judge("own", "good", "other1")["knn3"] == 1


def labelled(count, labels="aaab"):
    boxes = [LabelledBox(f"{n}.jpg", HERE, labels[n % len(labels)]) for n in range(count)]
    return LabelledSet(Path(), "voc", Path(), tuple(each.image for each in boxes), tuple(boxes))


def names(protocol):
    return [trial.asked.query.name for trial in protocol.trials]


def test_success_draws_five_separate_seeded_sets():
    gallery = labelled(800)
    protocol = Success(gallery, None, None, 0)
    assert len(set(names(protocol))) == 500
    assert all(t.asked.image in t.withheld and len(t.withheld) == 100 for t in protocol.trials)
    assert names(protocol) == names(Success(gallery, None, None, 0))
    assert names(protocol) != names(Success(gallery, None, None, 1))
    trial = protocol.trials[0]
    assert protocol.judge(trial, ranked(*trial.withheld))[0]["image_success10"] == 0


def test_a_sample_is_even_across_labels_and_part_of_a_larger_one():
    few, many = (Retrieval(labelled(200), None, count, 0) for count in (6, None))
    assert sorted(trial.asked.label for trial in few.trials) == [*"aaabbb"]
    assert len(many.trials) == 20
    assert set(names(few)) < set(names(many))


def test_chance_is_the_hypergeometric_one():
    protocol = Success(labelled(200, "abcdefghijklmnopqrst"), None, 1, 0)
    chance = Result.judged("", protocol, by_chance(protocol, 10, 0)).figures
    assert chance["image_p10"] == pytest.approx(9 / 199, abs=0.005)
    expected = 1 - math.comb(190, 10) / math.comb(199, 10)
    assert chance["image_success10"] == pytest.approx(expected, abs=0.035)


def test_the_interval_is_scipys_and_repeats():
    from scipy.stats import bootstrap

    values = np.random.default_rng(0).exponential(size=100)
    ours = estimate(np.append(values, np.nan), 0)
    theirs = bootstrap([values], np.mean, method="percentile", random_state=0)
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval, abs=0.02)
    assert ours == estimate(values, 0)
    assert ours.queries == 100


@given(st.lists(st.booleans(), min_size=1, max_size=50))
def test_a_share_has_wilsons_interval_so_it_is_never_certain(outcomes):
    from scipy.stats import binomtest

    result = Result("", [], {"success": np.array([*outcomes, math.nan])}, [])
    ours = Report(None, [result], result, 10, 0, (), ()).estimate(result, "success")
    theirs = binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=1e-9)
    assert ours.low < ours.high


def test_one_query_gives_no_interval():
    assert estimate(np.array([0.3]), 0) == pytest.approx((0.3, math.nan, math.nan, 1), nan_ok=True)
