"""LLVM IR for a looped product, a block of the result at a time, which stays in registers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.ports import Layout, Port
from lqbr_control.kernels.program import Step


class Matrix(NamedTuple):
    """Entry (i, j) is at pointer + first + i row + j column, in doubles."""

    pointer: str
    first: int
    row: int
    column: int
    shared: bool  # an entry is one double for all lanes, not a vector

    def offset(self, i: int, j: int) -> int:
        return self.first + i * self.row + j * self.column


class Loop(NamedTuple):
    """result = left right, where the mask `wanted` says which entries are read."""

    name: str
    left: Matrix
    right: Matrix
    result: Matrix
    depth: int
    wanted: np.ndarray

    def emit(self, width: int, attributes: str) -> tuple[list[str], set[str]]:
        """The calls, and the definitions of what they call."""
        most_rows, most_columns = (6, 4) if width == 8 else (4, 3)  # of 32 registers, or of 16
        calls, definitions = [], set()
        for i in range(0, len(self.wanted), most_rows):
            band = self.wanted[i : i + most_rows]
            for j in range(0, band.shape[1], most_columns):
                used = np.argwhere(band[:, j : j + most_columns])
                if not used.size:
                    continue
                rows, columns = (used.max(axis=0) + 1).tolist()
                places = (self.left, i, 0), (self.right, 0, j), (self.result, i, j)
                arguments = ", ".join(f"ptr {m.pointer}, i64 {m.offset(*at)}" for m, *at in places)
                name = f"@{self.name}_{rows}x{columns}"
                calls.append(f"call void {name}({arguments})")
                head = f"{name}(ptr %a, i64 %a0, ptr %b, i64 %b0, ptr %c, i64 %c0) {attributes}"
                body = self._block(rows, columns, width)
                definitions.add("\n".join([f"define internal void {head} {{", *body, "}"]))
        return calls, definitions

    def _block(self, rows: int, columns: int, width: int) -> list[str]:
        vector, left, right = f"<{width} x double>", self.left, self.right
        entries = [(f"{i}_{j}", i, j) for i in range(rows) for j in range(columns)]

        def address(name: str, base: str, offset: int | str) -> str:
            return f"%{name} = getelementptr inbounds double, ptr %{base}, i64 {offset}"

        lines = ["start:", *(address(f"{m}_first", m, f"%{m}0") for m in "abc"), "br label %loop"]
        lines += ["loop:", "%k = phi i64 [0, %start], [%k_next, %loop]"]
        lines += [f"%{m}_k = phi ptr [%{m}_first, %start], [%{m}_next, %loop]" for m in "ab"]
        for n, *_ in entries:
            lines.append(f"%old{n} = phi {vector} [zeroinitializer, %start], [%sum{n}, %loop]")
        for j in range(columns):
            lines.append(address(f"b_at{j}", "b_k", j * right.column))
            lines.append(f"%right{j} = load {vector}, ptr %b_at{j}, align 8")
        for i in range(rows):
            lines.append(address(f"a_at{i}", "a_k", i * left.row))
            if left.shared:
                lines.append(f"%one{i} = load <1 x double>, ptr %a_at{i}, align 8")
                spread = f"<1 x double> %one{i}, <1 x double> poison, <{width} x i32>"
                lines.append(f"%left{i} = shufflevector {spread} zeroinitializer")
            else:
                lines.append(f"%left{i} = load {vector}, ptr %a_at{i}, align 8")
            for n, _, j in entries[i * columns : (i + 1) * columns]:
                lines.append(f"%term{n} = fmul contract {vector} %left{i}, %right{j}")
                lines.append(f"%sum{n} = fadd contract {vector} %old{n}, %term{n}")
        lines += [address("a_next", "a_k", left.column), address("b_next", "b_k", right.row)]
        lines += ["%k_next = add i64 %k, 1", f"%more = icmp ult i64 %k_next, {self.depth}"]
        lines += ["br i1 %more, label %loop, label %end", "end:"]
        for n, i, j in entries:
            lines.append(address(f"c_at{n}", "c_first", self.result.offset(i, j)))
            lines.append(f"store {vector} %sum{n}, ptr %c_at{n}, align 8")
        return [*lines, "ret void"]


def find_loops(
    steps: list[Step], inputs: Sequence[Port], outputs: Sequence[Port], width: int, count: int
) -> dict[int, Loop]:
    """Each product, by the step after which its factors are ready: outputs are stored in order.

    A factor that lies evenly spaced in one input is read there, and its stores leave `steps`.
    """
    places = defaultdict(list)
    for index, step in enumerate(steps):
        if step.operation in ("input", "output"):
            places[step.operation, step.detail[0]].append(index)

    def factor(port: int) -> Matrix:
        own, stores = outputs[port], places["output", port]
        sources = [steps[steps[i].operands[0]] for i in stores]
        if all(source.operation == "input" for source in sources):
            origins, entries = np.transpose([source.detail for source in sources])
            matrix = _evenly_spaced(f"%in{origins[0]}", own, width, entries)
            if matrix and not np.ptp(origins) and inputs[origins[0]].layout is own.layout:
                for index in stores:
                    steps[index] = Step("skip")
                return matrix
        return _packed(f"%out{port}", own, width)

    loops = {}
    for index, port in enumerate(range(len(inputs) - count, len(inputs))):
        result, left, right = inputs[port], 2 * index, 2 * index + 1
        wanted = np.zeros(result.expression.shape, bool)
        wanted.flat[[steps[i].detail[1] for i in places["input", port]]] = True
        matrices = factor(left), factor(right), _packed(f"%in{port}", result, width)
        depth = outputs[left].expression.size2()
        loops[places["output", right][-1]] = Loop(f"product{index}", *matrices, depth, wanted)
    return loops


def _packed(pointer: str, port: Port, width: int) -> Matrix:
    shared = port.layout is Layout.SHARED
    size = 1 if shared else width
    return Matrix(pointer, 0, size * port.expression.size2(), size, shared)


def _evenly_spaced(pointer: str, port: Port, width: int, entries: np.ndarray) -> Matrix | None:
    """`entries` are the places of the port's values in another of its layout."""
    matrix = _packed(pointer, port, width)
    offsets = matrix.column * entries.reshape(port.expression.shape)
    row, column = (np.unique(np.diff(offsets, axis=axis)) for axis in (0, 1))
    if row.size != 1 or column.size != 1:
        return None
    return matrix._replace(first=offsets.item(0), row=row.item(), column=column.item())
