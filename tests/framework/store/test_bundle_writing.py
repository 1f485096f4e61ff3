"""What `write_bundle` leaves on the disk."""

import itertools
import os
import shutil
import threading

import numpy as np
import pytest
import zarr

from lookalike.store.bundles import read_bundle, write_bundle

ARRAYS = {
    "cells": np.arange(24, dtype=np.int32).reshape(2, 3, 4),
    "turned": np.arange(6.0).reshape(2, 3).T,
    "flags": np.array([True, False]),
    "zeros": np.zeros(3, np.uint8),
    "none": np.zeros((0, 2), np.float32),
}


def test_zarr_reads_what_we_read(tmp_path):
    bundle = tmp_path / write_bundle(tmp_path, "cells", ARRAYS, mapped={"cells"})
    ours, theirs = read_bundle(bundle), zarr.open(bundle, mode="r")
    for key, array in ARRAYS.items():
        np.testing.assert_array_equal(ours[key], array, strict=True)
        np.testing.assert_array_equal(theirs[key][...], array, strict=True)


@pytest.mark.parametrize("step", range(len(ARRAYS) + 1))
def test_a_parent_that_is_deleted_meanwhile_stays_deleted(tmp_path, monkeypatch, step):
    (parent := tmp_path / "partial").mkdir()
    steps, lock, usual = itertools.count(), threading.Lock(), os.mkdir

    def make_folder(*arguments):
        with lock:
            usual(*arguments)
            if next(steps) == step:
                shutil.rmtree(parent)

    monkeypatch.setattr(os, "mkdir", make_folder)
    with pytest.raises(FileNotFoundError):
        write_bundle(parent, "cells", ARRAYS)
    assert not parent.exists()
