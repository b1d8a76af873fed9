"""The CPU that code is compiled for."""

import functools
import os
from typing import NamedTuple

import llvmlite.binding as llvm


class Target(NamedTuple):
    """A CPU, in LLVM's terms."""

    triple: str
    cpu: str
    features: str
    lanes: int  # doubles in a vector register


@functools.cache
def host() -> Target:
    """This CPU, or the lesser one that Numba's variables name, so that both compilers agree."""
    cpu = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES", llvm.get_host_cpu_features().flatten())
    present = features.split(",")
    if "+avx512f" in present:
        lanes = 8
    elif "+avx" in present:
        lanes = 4
    else:
        lanes = 2
    return Target(llvm.get_process_triple(), cpu, features, lanes)
