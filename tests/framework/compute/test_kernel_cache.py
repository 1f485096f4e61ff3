"""Compiled kernels on disk. Importing a module anew stands for a new process."""

import errno
import importlib
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lookalike import kernel, simd
from lookalike.compute import kernel_cache

SOURCES = {
    "innermost": "@kernel\ndef step(x):\n    return x + 1\n",
    "middle": "import innermost\n@kernel\ndef twice(x):\n    return 2 * innermost.step(x)\n",
    "outermost": "from middle import twice\n@kernel\ndef run(x):\n    return twice(x)\n",
}


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Gives a function that returns a kernel of which nothing is in memory."""
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(f"from lookalike import kernel\n{source}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))

    def forget():
        for name in SOURCES:
            sys.modules.pop(name, None)

    yield lambda: forget() or importlib.import_module("outermost").run
    forget()


def called(function, value=3):
    """The result, and whether the code came from the disk."""
    return function(value), not function.stats.cache_misses


def stored(function):
    return list(Path(function.stats.cache_path).iterdir())


def test_a_new_process_runs_stored_code_without_readying_the_compiler(tmp_path):
    (script := tmp_path / "varied.py").write_text(
        "import sys, numpy as np\nfrom lookalike import kernel\n"
        "@kernel\ndef run(text):\n    return np.ones(2).sum() + (hash(text) == hash('a'))\n"
        "print(run('a'), 'numba.np.polynomial' in sys.modules)\n"
    )
    printed = [subprocess.check_output([sys.executable, script], text=True) for _ in range(2)]
    assert [each.split() for each in printed] == [["3.0", "True"], ["3.0", "False"]]


def test_each_signature_is_compiled_once(fresh):
    results = [called(fresh(), value) for value in (3, 0.25, 3, 0.25)]
    assert results == [(8, False), (2.5, False), (8, True), (2.5, True)]


def test_another_cpu_has_another_folder(fresh, monkeypatch):
    called(ours := fresh())
    before = {file: file.read_bytes() for file in stored(ours)}
    with monkeypatch.context() as patch:
        patch.setattr(simd, "target", lambda: ("aarch64-linux", "generic", "+neon"))
        assert called(theirs := fresh()) == (8, False)
        assert not set(stored(theirs)) & set(before)
    assert {file: file.read_bytes() for file in stored(ours)} == before


def test_a_file_under_another_signatures_name_is_not_run(fresh):
    called(function := fresh())
    (whole,) = (file for file in stored(function) if "outermost" in file.name)
    called(function, 0.25)
    (real,) = (file for file in stored(function) if "outermost" in file.name and file != whole)
    shutil.copy(whole, real)
    assert called(fresh(), 0.25) == (2.5, False)


def flip_a_bit(data):
    return data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-99], flip_a_bit])
def test_damage_is_mended(fresh, damage):
    called(function := fresh())
    for file in stored(function):
        file.write_bytes(damage(file.read_bytes()))
    assert [called(fresh()) for _ in range(2)] == [(8, False), (8, True)]


def test_a_full_disk_costs_only_time(fresh, monkeypatch):
    def fill(path, data):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert called(function := fresh()) == (8, False)
    assert not stored(function)


def test_a_folder_that_cannot_be_made_costs_only_time(fresh):
    Path(fresh().stats.cache_path).touch()
    assert [called(fresh()) for _ in range(2)] == [(8, False), (8, False)]


def test_an_edit_to_a_kernel_in_another_file_is_noticed(fresh, tmp_path):
    called(function := fresh())
    before, source = set(stored(function)), tmp_path / "innermost.py"
    source.write_text(source.read_text().replace("x + 1", "x + 10"))
    assert called(fresh()) == (26, False)
    assert set(stored(function)) == before


def test_an_edit_to_simd_is_noticed(fresh, tmp_path, monkeypatch):
    called(fresh())
    edited = tmp_path / "edited.py"
    edited.write_bytes(Path(simd.__file__).read_bytes() + b"# an edit")
    monkeypatch.setattr(simd, "__file__", edited)
    monkeypatch.setattr(kernel_cache, "_TOOLS", runpy.run_path(kernel_cache.__file__)["_TOOLS"])
    assert called(fresh()) == (8, False)


@pytest.mark.usefixtures("fresh")
def test_closures_do_not_share_code():
    def adder(step):
        return kernel(lambda x: x + step)

    assert [called(adder(step)) for step in (1, 2, 1)] == [(4, False), (5, False), (4, True)]
