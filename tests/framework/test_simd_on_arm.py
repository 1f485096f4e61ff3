"""A Linux Arm machine, acted by this one as far as the assembly code."""

import json
import os
import subprocess
import sys

import pytest

# LLVM ends the process if a target lacks an instruction, so all of it runs in another.
ARM = """
import json, pathlib, platform, sys
import numba, numpy as np
from llvmlite import binding
from numba.core.codegen import CPUCodeLibrary

platform.machine = lambda: "aarch64"
binding.get_host_cpu_name = lambda: "generic"
binding.get_host_cpu_features = lambda: binding.FeatureMap({"neon": True, "fp-armv8": True})
read = pathlib.Path.read_bytes
listed = f"processor\\t: 0\\nFeatures\\t: {sys.argv[1]}\\n".encode()
pathlib.Path.read_bytes = lambda path: listed if path.name == "cpuinfo" else read(path)

from lookalike import simd

def multiply(words, sums):
    simd.store(sums, 0, simd.add_products(simd.no_sums(), simd.load(words, 0, 16), words[16]))

def emit(library, module):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    _, cpu, features = simd.target()
    module.triple, module.data_layout = "aarch64-unknown-linux-gnu", ""
    arm = binding.Target.from_triple(module.triple).create_target_machine(cpu, features)
    code = arm.emit_assembly(binding.parse_assembly(str(module)))
    print(json.dumps([simd.byte_product_form()[0], code.split().count("sdot")]))
    sys.exit()

compiled, usual = numba.njit(multiply), CPUCodeLibrary.add_ir_module
CPUCodeLibrary.add_ir_module = lambda it, ir: (emit if it.name == "multiply" else usual)(it, ir)
compiled(np.zeros(17, np.int32), np.zeros(16, np.int32))
"""


@pytest.mark.parametrize(
    ("listed", "settings", "expected"),
    [
        ("fp asimd asimddp", {}, ["sdot", 4]),
        ("fp asimd", {}, ["generic", 0]),
        ("fp asimd asimddp", {"NUMBA_CPU_FEATURES": "+neon"}, ["generic", 0]),
    ],
)
def test_dot_products_are_emitted_where_linux_lists_them(listed, settings, expected):
    plain = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    output = subprocess.check_output([sys.executable, "-c", ARM, listed], env=plain | settings)
    assert json.loads(output) == expected
