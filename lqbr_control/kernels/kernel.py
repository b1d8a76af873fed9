"""CasADi expressions compiled to a vector function for this CPU."""

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import casadi as ca
import llvmlite.binding as llvm
import numpy as np

from lqbr_control.kernels import cache, emit, loops, program
from lqbr_control.kernels.ports import LaneLayout, Port
from lqbr_control.kernels.products import Products
from lqbr_control.kernels.target import host

ALIGNMENT = 64  # bytes: a cache line, and the widest vector
DOUBLE_BYTES = 8

# Machine code lives as long as its engine, and compiled loops hold bare addresses.
_engines: dict[Path, llvm.ExecutionEngine] = {}


class Kernel:
    """Machine code that evaluates `outputs` from `inputs` on `width` lanes at once.

    By default, `width` is as many lanes as the CPU's vectors hold. The code takes one float64
    buffer per port, inputs first. Structural zeros of an output in lanes are not written, so that a
    sparse result costs only its entries.

    No output may overlap an input. The one exception is an accumulator in lanes, whose entry i is
    read for output i alone.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        width: int | None = None,
        products: Products | None = None,
    ) -> None:
        self.width = width or host().lanes
        self._ports = [*inputs, *outputs]
        looped = products.looped if products else []
        inputs = [*inputs, *(product.result for product in looped)]
        factors = [factor for product in looped for factor in (product.left, product.right)]
        outputs = [*factors, *outputs]
        function = ca.Function(
            "kernel",
            [port.column for port in inputs],
            [_stored_column(port) for port in outputs],
        )
        path = cache.entry(
            function.serialize(),
            [(port.layout.value, port.expression.shape) for port in (*inputs, *outputs)],
            len(looped),
            self.width,
            ca.__version__,
            [
                cache.source_digest(str(file))
                for file in (emit.__file__, loops.__file__, program.__file__, __file__)
            ],
        )
        if path not in _engines:
            code = cache.load(path)
            if code is None:
                cache.progress.info("Compiling %s (%d operations)", name, function.n_nodes())
                instructions = program.Program(function).instructions
                ir = emit.emit(instructions, inputs, outputs, self.width, len(looped))
                code = _object_code(ir)
                cache.store(path, code)
            _engines[path] = _link(code)
        self.address: int = _engines[path].get_function_address(emit.ENTRY)

    def bind(self, *buffers: np.ndarray) -> Callable[[], None]:
        """Check the buffers once, and return a call that costs under a microsecond."""
        for port, buffer in zip(self._ports, buffers, strict=True):
            size = port.size(self.width)
            if buffer.dtype != np.float64 or not buffer.flags.c_contiguous or buffer.size != size:
                raise ValueError(f"Expected {size} contiguous doubles, got {buffer.shape}.")
        # PYFUNCTYPE keeps the GIL: handing it over would cost more than the call.
        function = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * len(buffers))(self.address)
        return functools.partial(function, *(b.ctypes.data_as(ctypes.c_void_p) for b in buffers))


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    oversized = np.zeros(size + ALIGNMENT // DOUBLE_BYTES)
    start = -oversized.ctypes.data % ALIGNMENT // DOUBLE_BYTES
    return oversized[start : start + size].reshape(shape)


def padded(count: int, width: int) -> int:
    """The smallest multiple of `width` that holds `count`."""
    return -(-count // width) * width


def _stored_column(port: Port) -> ca.SX:
    """Rows are stored in whole blocks, so their zeros are written too."""
    return ca.densify(port.column) if port.layout is LaneLayout.ROWS else port.column


def _target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = host()
    # Position-independent code reaches its constants in one instruction.
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small"
    )


def _object_code(ir: str) -> bytes:
    # Calls to libm go through a table that the linker makes late, in writable memory. llvmlite
    # reserves a page of that only if the object has writable data, and aborts without one.
    module = llvm.parse_assembly(f"{ir}\n@writable = global i8 1\n")
    module.triple = host().triple
    return _target_machine().emit_object(module)


def _link(code: bytes) -> llvm.ExecutionEngine:
    # The small code model needs code within 2 GB of its constants. LLVM's own memory manager maps
    # the two separately, and aborts the process if they land further apart. llvmlite's maps
    # them as one block.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(), use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine
