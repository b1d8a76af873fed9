"""Numba compilation with the project's options and disk cache.

This replaces Numba's cache, which watches only the file that defines a function. That cache serves
stale code when a callee in another file changes, and raises on a truncated entry.
"""

import functools
import inspect
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import caching, compiler, serialize

from lqbr_control.kernels import cache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# None of these flags may assume finite values, because divergence is detected as NaN.
_FAST_MATH = {"contract", "reassoc", "nsz"}


def compiled(function: Function) -> Function:
    """Compile a loop that allocates nothing: without reference counts, array views are free."""
    return _compile(function, _nrt=False)


def compiled_allocating(function: Function) -> Function:
    """Compile a function that creates arrays."""
    return _compile(function)


def bound(function: Any, fixed: tuple, like: tuple) -> Callable[..., Any]:
    """A compiled function with its first arguments fixed, and the rest of the types of `like`.

    Numba would work out every argument's type on each call, which takes microseconds for tuples.
    """
    signature = tuple(map(numba.typeof, fixed + like))
    return functools.partial(function.compile(signature), *fixed)


def _compile(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(fastmath=_FAST_MATH, **_OPTIONS, **options)(function)
    dispatcher._cache = _FunctionCache(function)
    return dispatcher


def _source_files(module: ModuleType, found: set[str]) -> set[str]:
    """The files of this module and of every project module that it takes a name from."""
    found.add(inspect.getfile(module))
    for value in list(vars(module).values()):
        origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
        if str(origin).startswith("lqbr_control.") and sys.modules[origin].__file__ not in found:
            _source_files(sys.modules[origin], found)
    return found


class _FunctionCache(caching.NullCache):
    """Keeps one function's machine code in the project's cache, behind Numba's interface."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _entry(self, signature: Any) -> Path:
        function = self._function
        files = _source_files(sys.modules[function.__module__], set())
        return cache.entry(
            function.__module__,
            function.__qualname__,
            [repr(argument) for argument in signature],
            sorted(map(cache.source_digest, files)),
            (numba.__version__, np.__version__, sys.version),
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        content = cache.load(self._entry(signature))
        if content is None:
            if not context.typing_context.callstack:  # its callees are not announced one by one
                module = self._function.__module__.removeprefix("lqbr_control.")
                cache.progress.info(
                    "Compiling %s in %s", self._function.__name__.strip("_"), module
                )
            return None
        context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        # Code that holds an address of this process cannot run in another.
        if not result.library.has_dynamic_globals:
            cache.store(self._entry(signature), serialize.dumps(result._reduce()))
