"""LLVM IR for a matrix product as loops, each over a block that fits in the registers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.ports import LaneLayout, Port
from lqbr_control.kernels.program import SKIP, Instruction

# The (rows, columns) of the largest block of sums that leaves registers for the factors.
BLOCK_IN_32_REGISTERS = (6, 4)  # AVX-512
BLOCK_IN_16_REGISTERS = (4, 3)


class StridedMatrix(NamedTuple):
    """A matrix in memory. Its offsets and strides count doubles."""

    pointer: str
    first: int
    row_stride: int
    column_stride: int
    shared: bool  # an entry is one double for all lanes, not a vector

    def offset(self, i: int, j: int) -> int:
        return self.first + i * self.row_stride + j * self.column_stride

    def arguments(self, i: int, j: int) -> str:
        """The arguments that hand a function the block that begins at entry (i, j)."""
        return f"ptr {self.pointer}, i64 {self.offset(i, j)}"


class ProductLoop(NamedTuple):
    """The product result = left right, of which only the `wanted` entries are read."""

    name: str
    left: StridedMatrix
    right: StridedMatrix
    result: StridedMatrix
    inner_size: int  # the columns of `left`
    wanted: np.ndarray  # bool, of the result's shape

    def emit(self, width: int, attributes: str) -> tuple[list[str], set[str]]:
        """The calls, one per block, and the definitions of the functions that they call."""
        max_rows, max_columns = BLOCK_IN_32_REGISTERS if width == 8 else BLOCK_IN_16_REGISTERS
        calls, definitions = [], set()
        for i in range(0, len(self.wanted), max_rows):
            band = self.wanted[i : i + max_rows]
            for j in range(0, band.shape[1], max_columns):
                used = np.argwhere(band[:, j : j + max_columns])
                if not used.size:
                    continue
                rows, columns = (used.max(axis=0) + 1).tolist()
                name = f"@{self.name}_{rows}x{columns}"
                a = self.left.arguments(i, 0)
                b = self.right.arguments(0, j)
                c = self.result.arguments(i, j)
                calls.append(f"call void {name}({a}, {b}, {c})")
                head = f"{name}(ptr %a, i64 %a0, ptr %b, i64 %b0, ptr %c, i64 %c0) {attributes}"
                body = self._block(rows, columns, width)
                definitions.add("\n".join([f"define internal void {head} {{", *body, "}"]))
        return calls, definitions

    def _block(self, rows: int, columns: int, width: int) -> list[str]:
        """The body of c = a b for one block, as a loop that adds the outer product for each k."""
        left, right = self.left, self.right
        vector = f"<{width} x double>"
        entries = [(f"{i}_{j}", i, j) for i in range(rows) for j in range(columns)]

        def address(name: str, base: str, offset: int | str) -> str:
            return f"%{name} = getelementptr inbounds double, ptr %{base}, i64 {offset}"

        lines = ["start:", *(address(f"{m}_first", m, f"%{m}0") for m in "abc"), "br label %loop"]
        lines += ["loop:", "%k = phi i64 [0, %start], [%k_next, %loop]"]
        lines += [f"%{m}_k = phi ptr [%{m}_first, %start], [%{m}_next, %loop]" for m in "ab"]
        for label, *_ in entries:
            lines.append(
                f"%old{label} = phi {vector} [zeroinitializer, %start], [%sum{label}, %loop]"
            )
        for j in range(columns):
            lines.append(address(f"b_at{j}", "b_k", j * right.column_stride))
            lines.append(f"%right{j} = load {vector}, ptr %b_at{j}, align 8")
        for i in range(rows):
            lines.append(address(f"a_at{i}", "a_k", i * left.row_stride))
            if left.shared:
                lines.append(f"%one{i} = load <1 x double>, ptr %a_at{i}, align 8")
                spread = f"<1 x double> %one{i}, <1 x double> poison, <{width} x i32>"
                lines.append(f"%left{i} = shufflevector {spread} zeroinitializer")
            else:
                lines.append(f"%left{i} = load {vector}, ptr %a_at{i}, align 8")
            for label, _, j in entries[i * columns : (i + 1) * columns]:
                lines.append(f"%term{label} = fmul contract {vector} %left{i}, %right{j}")
                lines.append(f"%sum{label} = fadd contract {vector} %old{label}, %term{label}")
        lines += [
            address("a_next", "a_k", left.column_stride),
            address("b_next", "b_k", right.row_stride),
        ]
        lines += ["%k_next = add i64 %k, 1", f"%more = icmp ult i64 %k_next, {self.inner_size}"]
        lines += ["br i1 %more, label %loop, label %end", "end:"]
        for label, i, j in entries:
            lines.append(address(f"c_at{label}", "c_first", self.result.offset(i, j)))
            lines.append(f"store {vector} %sum{label}, ptr %c_at{label}, align 8")
        return [*lines, "ret void"]


def find_loops(
    instructions: list[Instruction],
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    width: int,
    product_count: int,
) -> dict[int, ProductLoop]:
    """Each product, by the index of the instruction after which both of its factors are stored.

    Outputs are stored in order, so that is the right factor's last store. A factor that lies evenly
    spaced in one input is read from there, and its stores are removed from `instructions`.
    """
    accesses = defaultdict(list)  # indices of instructions, by their operation and port
    for index, instruction in enumerate(instructions):
        if instruction.operation in ("input", "output"):
            accesses[instruction.operation, instruction.port].append(index)

    def factor(port: int) -> StridedMatrix:
        stores = accesses["output", port]
        sources = [instructions[value] for i in stores for value in instructions[i].operands]
        matrix = _within_an_input(outputs[port], sources, inputs, width)
        if matrix is None:
            return _packed(f"%out{port}", outputs[port], width)
        for index in stores:
            instructions[index] = SKIP
        return matrix

    loops = {}
    for product in range(product_count):
        left, right = 2 * product, 2 * product + 1  # among the outputs
        result = len(inputs) - product_count + product  # among the inputs
        wanted = np.zeros(inputs[result].expression.shape, bool)
        wanted.flat[[instructions[i].entry for i in accesses["input", result]]] = True
        loops[accesses["output", right][-1]] = ProductLoop(
            name=f"product{product}",
            left=factor(left),
            right=factor(right),
            result=_packed(f"%in{result}", inputs[result], width),
            inner_size=outputs[left].expression.size2(),
            wanted=wanted,
        )
    return loops


def _packed(pointer: str, port: Port, width: int) -> StridedMatrix:
    """A port's matrix, stored by rows without gaps."""
    shared = port.layout is LaneLayout.SHARED
    entry_size = 1 if shared else width
    return StridedMatrix(pointer, 0, entry_size * port.expression.size2(), entry_size, shared)


def _within_an_input(
    factor: Port, sources: list[Instruction], inputs: Sequence[Port], width: int
) -> StridedMatrix | None:
    """Where the factor lies, if its entries' `sources` are evenly spaced values of one input."""
    port = sources[0].port
    if any(source.operation != "input" or source.port != port for source in sources):
        return None
    if inputs[port].layout is not factor.layout:
        return None
    packed = _packed(f"%in{port}", factor, width)
    entries = np.reshape([source.entry for source in sources], factor.expression.shape)
    offsets = packed.column_stride * entries
    row_strides = np.unique(np.diff(offsets, axis=0))
    column_strides = np.unique(np.diff(offsets, axis=1))
    if row_strides.size != 1 or column_strides.size != 1:
        return None
    return packed._replace(
        first=offsets.item(0), row_stride=row_strides.item(), column_stride=column_strides.item()
    )
