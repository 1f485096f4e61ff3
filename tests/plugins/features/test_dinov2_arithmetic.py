"""The network's kernels against plain NumPy, on every instruction set that this CPU can run."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from lookalike_plugins.byte_products import BLOCK
from lookalike_plugins.features.dinov2.with_numpy import WithNumpy

seeds, ours = st.integers(0, 9999), WithNumpy(in_bytes=True)


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@given(
    seed=seeds,
    rows=st.integers(1, 9),
    inputs=st.sampled_from([BLOCK, 3 * BLOCK, 40]),
    outputs=st.sampled_from([BLOCK, 2 * BLOCK]),
    scale=st.sampled_from([0, 1e-6, 1, 1e6]),
)
def test_bytes_multiply_nearly_as_floats_do(seed, rows, inputs, outputs, scale):
    values, weights = scale * normal(seed, 2, rows, inputs), normal(seed + 1, outputs, inputs)
    bias = scale * normal(seed + 2, outputs)
    error = ours.linear(weights, bias)(values) - (values @ weights.T + bias)
    assert np.abs(error).max() <= 0.1 * scale * inputs**0.5 + 1e-20


def test_a_huge_channel_does_not_drown_the_rest():
    values, weights = normal(0, 1, 20, 3 * BLOCK), normal(1, BLOCK, 3 * BLOCK)
    values[..., 7], weights[:, 7] = 200, 0  # unturned, the rest would be rounded to -1, 0 or 1
    found, expected = ours.linear(weights, np.zeros(BLOCK, np.float32))(values), values @ weights.T
    assert np.linalg.norm(found - expected) < 0.2 * np.linalg.norm(expected)


@given(seed=seeds, tokens=st.integers(1, 40), sharpness=st.sampled_from([0.1, 3, 1000]))
def test_attention_is_a_softmax(seed, tokens, sharpness):
    queries, keys, values = normal(seed, 3, 2, 3, tokens, 16)
    queries *= sharpness
    expected = scipy.special.softmax(queries @ keys.mT / 4, axis=3) @ values
    np.testing.assert_allclose(ours.attend(queries, keys, values), expected, atol=1e-3)


def test_the_activations_are_exact_to_rounding():
    x = np.append(np.linspace(-12, 12, 2001), [-1e30, 1e30]).astype(np.float32)
    np.testing.assert_allclose(ours.silu(x), x * scipy.special.expit(x), rtol=1e-5, atol=3e-6)
    np.testing.assert_allclose(ours.gelu(x.copy()), x * scipy.special.ndtr(x), rtol=1e-5, atol=3e-6)


@given(seed=seeds, width=st.integers(2, 70))
def test_layers_are_normalised(seed, width):
    values, (gain, bias) = 5 + normal(seed, 2, 3, width), normal(seed + 1, 2, width)
    centred = values - values.mean(axis=2, keepdims=True)
    expected = centred / np.sqrt(centred.var(axis=2, keepdims=True) + 0.01) * gain + bias
    np.testing.assert_allclose(ours.norm(gain, bias, 0.01)(values), expected, atol=1e-4)


@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx,+avx2,+fma"), ("generic", "")])
def test_other_instruction_sets(cpu, features):
    if features and not np._core._multiarray_umath.__cpu_features__.get("AVX2"):
        pytest.skip("needs AVX2")
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-k", "bytes", __file__]
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    subprocess.run(command, env=os.environ | target, check=True)
