"""LLVM IR for a program, on vectors of W doubles.

LLVM's time grows faster than a function's length, so a long program is cut into parts that pass
values through a scratch array on the stack. Compile time is then linear in the program's length.
"""

import itertools
import struct
from collections import defaultdict
from collections.abc import Sequence

from lqbr_control.kernels.loops import find_loops
from lqbr_control.kernels.ports import Layout, Port
from lqbr_control.kernels.program import LIBM, Step

ENTRY = "kernel"
PART_STEPS = 3000

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "neg": "fneg"}
_COMPARISONS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}
_INTRINSICS = {"fmin": "minnum", "fmax": "maxnum"}
# Spills are aligned, and vectors stay whole on CPUs whose clock LLVM expects them to slow.
_ATTRIBUTES = (
    'noinline nounwind alignstack(64) "min-legal-vector-width"="512" "prefer-vector-width"="512"'
)


def emit(
    steps: list[Step], inputs: Sequence[Port], outputs: Sequence[Port], width: int, products: int
) -> str:
    """Return a module that defines `void kernel(inputs..., outputs...)`.

    The looped products' results are the last inputs, and their factors are the first outputs, in
    pairs. Those ports are arrays on the stack, not arguments.
    """
    steps = _group_row_stores(steps, outputs, width)
    loops = find_loops(steps, inputs, outputs, width, products)
    slots, slot_count = _scratch_slots(steps)
    ports = {f"%in{i}": port for i, port in enumerate(inputs)}
    ports |= {f"%out{i}": port for i, port in enumerate(outputs)}
    own = list(ports)[len(inputs) - products : len(inputs) + 2 * products]
    sizes = {"%scratch": slot_count * width} | {name: ports[name].size(width) for name in own}
    declarations: set[str] = set()
    definitions, calls = [], []
    for first in range(0, len(steps), PART_STEPS):
        part = _Part(steps, slots, inputs, outputs, width)
        for index in range(first, min(first + PART_STEPS, len(steps))):
            part.add(index)
            if index in loops:
                blocks, callees = loops[index].emit(width, _ATTRIBUTES)
                part.lines += blocks
                declarations |= callees
        declarations |= part.declarations
        head = f"void @part{first}({', '.join(f'ptr {name}' for name in ['%scratch', *ports])})"
        definitions += [f"define internal {head} {_ATTRIBUTES} {{", *part.lines, "ret void }"]
        calls.append(f"call {head}")
    signature = ", ".join(f"ptr {name}" for name in ports if name not in own)
    entry = [
        f"define void @{ENTRY}({signature}) nounwind {{",
        *(f"{name} = alloca [{size} x double], align 64" for name, size in sizes.items()),
        *calls,
        "ret void }",
    ]
    return "\n".join([*sorted(declarations), *definitions, *entry])


def _group_row_stores(steps: list[Step], outputs: Sequence[Port], width: int) -> list[Step]:
    """Replace each run of W outputs in rows by one transposing store, at its last member."""
    groups = defaultdict(list)
    for index, step in enumerate(steps):
        if step.operation == "output" and outputs[step.detail[0]].layout is Layout.ROWS:
            groups[step.detail[0], step.detail[1] // width * width].append(index)
    grouped = list(steps)
    for place, members in groups.items():
        for index in members:
            grouped[index] = Step("skip")
        values = sorted((steps[i].detail[1], steps[i].operands[0]) for i in members)
        grouped[members[-1]] = Step("transpose", tuple(value for _, value in values), place)
    return grouped


def _scratch_slots(steps: list[Step]) -> tuple[dict[int, int], int]:
    """Give each value that outlives its part a slot, free again after its last reader's part."""
    last_part = {}
    for index, step in enumerate(steps):
        for operand in step.operands:
            if steps[operand].operands and operand // PART_STEPS < index // PART_STEPS:
                last_part[operand] = index // PART_STEPS
    slots: dict[int, int] = {}
    free: list[int] = []
    expiring: dict[int, list[int]] = defaultdict(list)
    count = itertools.count()
    for index in sorted(last_part):
        for part in [part for part in expiring if part < index // PART_STEPS]:
            free += expiring.pop(part)
        slots[index] = free.pop() if free else next(count)
        expiring[last_part[index]].append(slots[index])
    return slots, next(count)


class _Part:
    """The body of one LLVM function."""

    def __init__(
        self,
        steps: list[Step],
        slots: dict[int, int],
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        width: int,
    ) -> None:
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self._steps, self._slots, self._width = steps, slots, width
        self._inputs = [(port.layout, port.expression.numel()) for port in inputs]
        self._outputs = [(port.layout, port.expression.numel()) for port in outputs]
        self._vector = f"<{width} x double>"
        self._values: dict[int, str] = {}

    def add(self, index: int) -> None:
        operation, operands, detail = self._steps[index]
        if not operands:  # constants and inputs are read where they are used
            return
        values = [self._value(operand) for operand in operands]
        if operation == "output" and self._outputs[detail[0]][0] is Layout.SHARED:
            scalar = self._assign(f"extractelement {self._vector} {values[0]}, i32 0")
            self._store(scalar, f"%out{detail[0]}", detail[1], "double")
        elif operation == "output":
            self._store(values[0], f"%out{detail[0]}", detail[1] * self._width)
        elif operation == "transpose":
            self._store_rows(values, *detail)
        else:
            self._values[index] = self._compute(operation, values)
            if index in self._slots:
                self._store(self._values[index], "%scratch", self._slots[index] * self._width)

    def _assign(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def _address(self, base: str, offset: int) -> str:
        return self._assign(f"getelementptr inbounds double, ptr {base}, i64 {offset}")

    def _load(self, kind: str, base: str, offset: int) -> str:
        return self._assign(f"load {kind}, ptr {self._address(base, offset)}, align 8")

    def _store(self, value: str, base: str, offset: int, kind: str = "") -> None:
        address = self._address(base, offset)
        self.lines.append(f"store {kind or self._vector} {value}, ptr {address}, align 8")

    def _shuffle(self, first: str, second: str, picks: Sequence[int]) -> str:
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        vector = self._vector
        return self._assign(f"shufflevector {vector} {first}, {vector} {second}, {mask}")

    def _gather(self, scalars: Sequence[str]) -> str:
        value = "poison"
        for lane, scalar in enumerate(scalars):
            value = self._assign(
                f"insertelement {self._vector} {value}, double {scalar}, i32 {lane}"
            )
        return value

    def _splat(self, number: float) -> str:
        bits = struct.pack(">d", number).hex()
        return f"<{', '.join([f'double 0x{bits}'] * self._width)}>"

    def _value(self, index: int) -> str:
        if index in self._values:
            return self._values[index]
        operation, _, detail = self._steps[index]
        if operation == "constant":
            return self._splat(float.fromhex(detail[0]))
        if operation != "input":
            return self._load(self._vector, "%scratch", self._slots[index] * self._width)
        (layout, size), base, offset = self._inputs[detail[0]], f"%in{detail[0]}", detail[1]
        if layout is Layout.LANES:
            return self._load(self._vector, base, offset * self._width)
        if layout is Layout.SHARED:
            scalar = self._gather([self._load("double", base, offset)])
            return self._shuffle(scalar, "poison", [0] * self._width)
        column = [self._load("double", base, lane * size + offset) for lane in range(self._width)]
        self._values[index] = self._gather(column)
        return self._values[index]

    def _call(self, kind: str, name: str, arguments: Sequence[str]) -> str:
        self.declarations.add(f"declare {kind} @{name}({', '.join([kind] * len(arguments))})")
        return self._assign(f"call {kind} @{name}({', '.join(f'{kind} {a}' for a in arguments)})")

    def _where(self, comparison: str, a: str, b: str, value: str) -> str:
        vector = self._vector
        test = self._assign(f"fcmp {comparison} {vector} {a}, {b}")
        return self._assign(
            f"select <{self._width} x i1> {test}, {vector} {value}, {vector} zeroinitializer"
        )

    def _compute(self, operation: str, values: list[str]) -> str:
        vector = self._vector
        if operation in _ARITHMETIC:
            operands = ", ".join(values)
            return self._assign(f"{_ARITHMETIC[operation]} contract nsz {vector} {operands}")
        if operation in _COMPARISONS:
            return self._where(_COMPARISONS[operation], values[0], values[1], self._splat(1.0))
        if operation == "if_else_zero":
            return self._where("une", values[0], "zeroinitializer", values[1])
        if operation in LIBM:
            scalars = (
                [self._assign(f"extractelement {vector} {value}, i32 {lane}") for value in values]
                for lane in range(self._width)
            )
            return self._gather([self._call("double", operation, lane) for lane in scalars])
        name = f"llvm.{_INTRINSICS.get(operation, operation)}.v{self._width}f64"
        return self._call(vector, name, values)

    def _store_rows(self, values: list[str], port: int, first: int) -> None:
        """Transpose a W x W block in log2(W) rounds, each swapping off-diagonal sub-blocks."""
        width, count = self._width, len(values)
        block = values + ["zeroinitializer"] * (width - count)
        for size in (1 << level for level in range(width.bit_length() - 1)):
            low = [width + j - size if j & size else j for j in range(width)]
            for i in (i for i in range(width) if not i & size):
                pair = block[i], block[i + size]
                block[i] = self._shuffle(*pair, low)
                block[i + size] = self._shuffle(*pair, [pick + size for pick in low])
        for lane, row in enumerate(block):
            offset = lane * self._outputs[port][1] + first
            kept = self._shuffle(row, "poison", range(count))
            self._store(kept, f"%out{port}", offset, f"<{count} x double>")
