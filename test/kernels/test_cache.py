"""Each case runs in fresh processes, since code that is loaded never reads the disk again."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import logging, sys
sys.path.append(sys.argv[2])
import casadi as ca, llvmlite, numba
from cached_loops import fourth_power, square
from lqbr_control.kernels.function import CompiledFunction
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
mass = 2.0
exec(sys.argv[1])
x = ca.SX.sym("x")
print(CompiledFunction("model", [x], [mass * x])(3.0)[0][0], square(2.0))
"""


def start(folder, change="", **environment):
    environment = {**os.environ, "LQBR_CACHE_DIR": str(folder), **environment}
    command = [sys.executable, "-c", PROGRAM, change, str(Path(__file__).parent)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def outcome(process):
    """How many things were compiled, and the answers."""
    output = process.communicate()[0]
    assert process.returncode == 0
    return output.count("Compiling"), output.splitlines()[-1]


def test_code_is_reused_until_the_model_or_a_library_changes(tmp_path):
    assert outcome(start(tmp_path)) == (2, "6.0 4.0")
    assert outcome(start(tmp_path)) == (0, "6.0 4.0")
    assert outcome(start(tmp_path, "mass += 2**-50")) == (1, f"{6 + 3 * 2**-50} 4.0")
    assert outcome(start(tmp_path, "ca.__version__ = numba.__version__ = '9'")) == (2, "6.0 4.0")
    assert outcome(start(tmp_path, "llvmlite.__version__ = '9'")) == (2, "6.0 4.0")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")
def test_another_cpu_gets_its_own_code(tmp_path):
    outcome(start(tmp_path))
    older = start(tmp_path, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES="")
    assert outcome(older) == (2, "6.0 4.0")


def test_writers_at_once_and_truncated_files_do_no_harm(tmp_path):
    writers = [start(tmp_path) for _ in range(3)]
    assert {outcome(writer)[1] for writer in writers} == {"6.0 4.0"}
    assert len(list(tmp_path.iterdir())) == 2
    for entry in tmp_path.iterdir():
        entry.write_bytes(entry.read_bytes()[:-100])
    assert outcome(start(tmp_path)) == (2, "6.0 4.0")
    assert outcome(start(tmp_path)) == (0, "6.0 4.0")


def test_a_loop_and_those_that_it_calls_are_announced_once(tmp_path):
    assert outcome(start(tmp_path, "fourth_power(2.0)")) == (2, "6.0 4.0")
    assert len(list(tmp_path.iterdir())) == 3


def test_an_unusable_cache_folder_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert outcome(start(tmp_path / "file" / "cache")) == (2, "6.0 4.0")


FAR_APART = """
import mmap
import casadi as ca, numpy as np
from lqbr_control.kernels.function import CompiledFunction
x = ca.SX.sym("x")
CompiledFunction("first", [x], [x])
pages = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(4000)]  # fills every hole that there is
wall = np.empty(3 * 2**30, np.uint8)
for k in range(1, 9):
    pages[-2 * k].close()  # room for one section on this side of the wall, and none for the next
    value = CompiledFunction("far", [x], [(k + 0.1) * ca.exp(x)])(2.0)[0][0]  # it calls libm
    assert np.isclose(value, (k + 0.1) * np.exp(2.0))
"""


def test_kernels_link_when_free_memory_lies_gigabytes_apart(tmp_path):
    environment = {**os.environ, "LQBR_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", FAR_APART], env=environment).returncode == 0
