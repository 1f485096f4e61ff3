"""Detection and evaluation on real scheduler and worker processes, against local threads."""

import json
import os
from dataclasses import replace

import cloudpickle
import numpy as np
import pytest
from test_detection import detector, found, interrupt, known, new

from cluster_support import FatalExact, farm, on
from lookalike import Index, LookalikeError, Registry
from lookalike.compute.cluster.placement import place
from lookalike.detection import Detector, render, sweep
from lookalike.evaluation import evaluate
from support import run

__all__ = ["detector", "farm", "found", "known", "new"]


def test_a_detector_built_on_workers_equals_a_local_one(
    farm, known, new, detector, found, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(sweep.Sweep, "_shortlists", None)
        patch.setattr("lookalike.detection.families.Family.fit", None)
        far = Detector.build(known[0], on(farm.client, known[1]), clusters=3)
    assert far.summary() == detector.summary()
    assert far.detect(new[1]) == found


def test_templates_travel_once_a_worker_and_exemplars_never(
    farm, new, detector, found, monkeypatch
):
    sent, submit = [], farm.client.submit
    monkeypatch.setattr(farm.client, "submit", lambda *a, **k: sent.append(a) or submit(*a, **k))
    monkeypatch.setattr(sweep.Sweep, "_shortlists", None)
    assert detector.detect(on(farm.client, new[1])) == found
    family = detector._contents.ensemble.families[0]
    tasks = [cloudpickle.dumps(arguments) for arguments in sent]
    assert len(tasks) >= 16
    assert sum(family.weights.tobytes()[:64] in task for task in tasks) <= 2
    assert not any(family.codes.tobytes()[:64] in task for task in tasks)


def test_a_run_on_workers_is_resumed_on_threads(farm, new, detector, found, tmp_path):
    interrupt(detector.detect, on(farm.client, new[1]), resume=tmp_path)
    assert len(list(tmp_path.iterdir())) == 3
    steps = []
    assert detector.detect(new[1], resume=tmp_path, progress=lambda *s: steps.append(s)) == found
    assert steps[0] == ("Detecting", 1, 13)
    assert not list(tmp_path.iterdir())


def test_a_worker_that_dies_during_detection_changes_nothing(farm, new, detector, monkeypatch):
    class Fatal(Registry):
        def resolve(self, kind, spec):
            return FatalExact() if spec == "exact" else super().resolve(kind, spec)

    def on_the_doomed(segments, slots):
        """Segments have random names, so by their hashes it might get none."""
        return place(segments, [slot for slot in slots if slot.name == "doomed"] or slots)

    monkeypatch.setattr("lookalike.compute.cluster.runner.place", on_the_doomed)
    exact = Detector(replace(detector._contents, searcher="exact"))
    with farm.worker("doomed") as doomed:
        far = exact.detect(Index(new[1].path, registry=Fatal(), scheduler=farm.client))
        assert doomed.wait(10) == 1
    assert far == exact.detect(new[1])


def test_an_evaluation_equals_local(farm, new, tmp_path):
    far, near = (
        evaluate(new[0].path, cache=tmp_path / name, sample=2, scheduler=scheduler).results[0]
        for name, scheduler in (("far", farm.client), ("near", None))
    )
    np.testing.assert_equal(far.values, near.values)
    assert far.figures["recall"] > 0.9
    with pytest.raises(LookalikeError, match="A scheduler is an address"):
        evaluate(new[0].path, cache=tmp_path / "far", scheduler=5)


def test_the_commands(farm, known, new, found, tmp_path):
    def far(*words):
        before = farm.client.run(lambda dask_worker: dask_worker.state.executed_count)
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        done = run(*words, "--scheduler", farm.address, env=env)
        assert done.returncode == 0, done.stderr
        assert farm.client.run(lambda dask_worker: dask_worker.state.executed_count) != before
        return done.stdout

    path, index = tmp_path / "faces.npz", ("--index", new[1].path)
    far("detect", "build", known[0].path, path, "--clusters", 3)
    assert far("detect", "run", path, *index) == render(found, "table").decode()
    assert (
        json.loads(far("detect", "score", path, new[0].path, *index, "--format", "json"))["mean"]
        == 1
    )
    assert "2 queries" in far("evaluate", new[0].path, *index, "--sample", 2)
