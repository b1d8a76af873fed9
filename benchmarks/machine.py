"""The machine that a figure comes from, and runs with narrower vectors than it has."""

import os
import platform
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar
from unittest import mock

import llvmlite.binding as llvm

from lqbr_control.kernels.target import host

Result = TypeVar("Result")
BEYOND_AVX2 = re.compile(r"\+(?=avx512|avx10|evex512|amx)")  # among LLVM's feature flags


def vectors() -> str:
    """The widest vector instructions that this process compiles to."""
    features = host().features.split(",")
    names = {"+avx512f": "AVX-512", "+avx2": "AVX2", "+avx": "AVX"}
    return next((name for flag, name in names.items() if flag in features), "SSE2")


def describe() -> dict:
    # A virtual machine often hides the model, so LLVM's name for the core is added.
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": f"{model[1] if model else platform.machine()} ({llvm.get_host_cpu_name()})",
        "cores": len(os.sched_getaffinity(0)),
        "vectors": vectors(),
        "python": ".".join(platform.python_version_tuple()[:2]),
    }


def in_new_process(function: Callable[[], Result], **environment: str) -> Result:
    with (
        mock.patch.dict(os.environ, environment),
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
    ):
        return pool.submit(function).result()


def on_each_width(measure: Callable[[], Result]) -> dict[str, Result]:
    """Measure with this CPU's vectors, and then, if those are AVX-512, with AVX2 alone."""
    results = {vectors(): measure()}
    if vectors() == "AVX-512":
        results["AVX2"] = in_new_process(
            measure,
            NUMBA_CPU_NAME="znver3" if host().cpu.startswith("znver") else "skylake",
            NUMBA_CPU_FEATURES=BEYOND_AVX2.sub("-", host().features),
        )
    return results
