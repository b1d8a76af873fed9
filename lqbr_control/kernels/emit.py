"""LLVM IR for a program, on vectors of W doubles.

LLVM's time grows faster than a function's length, so a long program is cut into parts that pass
values through a scratch array on the stack. Compile time is then linear in the program's length.
"""

import struct
from collections import defaultdict
from collections.abc import Sequence

from lqbr_control.kernels.loops import find_loops
from lqbr_control.kernels.ports import LaneLayout, Port
from lqbr_control.kernels.program import LIBM, SKIP, Instruction

ENTRY = "kernel"
PART_LENGTH = 3000  # instructions

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "neg": "fneg"}
_COMPARISONS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}
_INTRINSICS = {"fmin": "minnum", "fmax": "maxnum"}
# These align the registers that are spilled to the stack, and keep LLVM from splitting 512-bit
# vectors on CPUs whose clock it expects them to slow.
_ATTRIBUTES = (
    'noinline nounwind alignstack(64) "min-legal-vector-width"="512" "prefer-vector-width"="512"'
)


def emit(
    instructions: list[Instruction],
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    width: int,
    product_count: int,
) -> str:
    """Return a module that defines `void kernel(inputs..., outputs...)`.

    The looped products' results are the last inputs, and their factors are the first outputs, in
    pairs. Those ports are arrays on the stack, not arguments.
    """
    instructions = _group_row_stores(instructions, outputs, width)
    loops = find_loops(instructions, inputs, outputs, width, product_count)
    slots, slot_count = _scratch_slots(instructions)
    ports = {f"%in{i}": port for i, port in enumerate(inputs)}
    ports |= {f"%out{i}": port for i, port in enumerate(outputs)}
    product_ports = list(ports)[len(inputs) - product_count : len(inputs) + 2 * product_count]
    stack_arrays = {"%scratch": slot_count * width}
    stack_arrays |= {name: ports[name].size(width) for name in product_ports}

    part_arguments = ", ".join(f"ptr {name}" for name in ["%scratch", *ports])
    declarations: set[str] = set()
    definitions, calls = [], []
    for first in range(0, len(instructions), PART_LENGTH):
        part = _Part(instructions, slots, inputs, outputs, width)
        for index in range(first, min(first + PART_LENGTH, len(instructions))):
            part.add(index)
            if index in loops:
                block_calls, block_definitions = loops[index].emit(width, _ATTRIBUTES)
                part.lines += block_calls
                declarations |= block_definitions
        declarations |= part.declarations
        head = f"void @part{first}({part_arguments})"
        definitions += [f"define internal {head} {_ATTRIBUTES} {{", *part.lines, "ret void }"]
        calls.append(f"call {head}")

    arguments = ", ".join(f"ptr {name}" for name in ports if name not in product_ports)
    entry = [
        f"define void @{ENTRY}({arguments}) nounwind {{",
        *(f"{name} = alloca [{size} x double], align 64" for name, size in stack_arrays.items()),
        *calls,
        "ret void }",
    ]
    return "\n".join([*sorted(declarations), *definitions, *entry])


def _group_row_stores(
    instructions: list[Instruction], outputs: Sequence[Port], width: int
) -> list[Instruction]:
    """Replace each run of W outputs in rows by one transposing store, at its last member."""
    groups = defaultdict(list)
    for index, store in enumerate(instructions):
        if store.operation == "output" and outputs[store.port].layout is LaneLayout.ROWS:
            first_entry = store.entry // width * width
            groups[store.port, first_entry].append(index)
    grouped = list(instructions)
    for (port, first_entry), members in groups.items():
        for index in members:
            grouped[index] = SKIP
        stores = sorted((instructions[index] for index in members), key=lambda store: store.entry)
        values = tuple(value for store in stores for value in store.operands)
        grouped[members[-1]] = Instruction("transpose", values, port, first_entry)
    return grouped


def _scratch_slots(instructions: list[Instruction]) -> tuple[dict[int, int], int]:
    """Give each value that outlives its part a slot, free again after its last reader's part.

    Return the slots by the index of the value's instruction, and how many there are.
    """
    last_reading_part = {}
    for index, instruction in enumerate(instructions):
        part = index // PART_LENGTH
        for operand in instruction.operands:
            is_computed = bool(instructions[operand].operands)
            if is_computed and operand // PART_LENGTH < part:
                last_reading_part[operand] = part
    slots: dict[int, int] = {}
    slot_count = 0
    free: list[int] = []
    freed_after: dict[int, list[int]] = defaultdict(list)  # slots, by part
    for index in sorted(last_reading_part):
        for part in [part for part in freed_after if part < index // PART_LENGTH]:
            free += freed_after.pop(part)
        if not free:
            free.append(slot_count)
            slot_count += 1
        slots[index] = free.pop()
        freed_after[last_reading_part[index]].append(slots[index])
    return slots, slot_count


class _Part:
    """The body of one LLVM function. Its methods append lines, and return the result's name."""

    def __init__(
        self,
        instructions: list[Instruction],
        slots: dict[int, int],
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        width: int,
    ) -> None:
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self._instructions = instructions
        self._slots = slots
        self._inputs = inputs
        self._outputs = outputs
        self._width = width
        self._vector = f"<{width} x double>"
        self._values: dict[int, str] = {}  # the name of each instruction's result in this part

    def add(self, index: int) -> None:
        instruction = self._instructions[index]
        if not instruction.operands:  # constants and inputs are read where they are used
            return
        values = [self._value(operand) for operand in instruction.operands]
        if instruction.operation == "output":
            self._store_output(values[0], instruction.port, instruction.entry)
        elif instruction.operation == "transpose":
            self._store_rows(values, instruction.port, instruction.entry)
        else:
            self._values[index] = self._compute(instruction.operation, values)
            if index in self._slots:
                self._store(self._values[index], "%scratch", self._slots[index] * self._width)

    def _assign(self, expression: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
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

    def _extract(self, value: str, lane: int) -> str:
        return self._assign(f"extractelement {self._vector} {value}, i32 {lane}")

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
        """The result of an earlier instruction. Only a gather is worth keeping for a second use."""
        if index in self._values:
            return self._values[index]
        instruction = self._instructions[index]
        if instruction.operation == "constant":
            return self._splat(float.fromhex(instruction.constant))
        if instruction.operation != "input":
            return self._load(self._vector, "%scratch", self._slots[index] * self._width)
        port = self._inputs[instruction.port]
        base, entry = f"%in{instruction.port}", instruction.entry
        if port.layout is LaneLayout.LANES:
            return self._load(self._vector, base, entry * self._width)
        if port.layout is LaneLayout.SHARED:
            scalar = self._gather([self._load("double", base, entry)])
            return self._shuffle(scalar, "poison", [0] * self._width)
        size = port.expression.numel()
        column = [self._load("double", base, lane * size + entry) for lane in range(self._width)]
        self._values[index] = self._gather(column)
        return self._values[index]

    def _call(self, kind: str, name: str, arguments: Sequence[str]) -> str:
        self.declarations.add(f"declare {kind} @{name}({', '.join([kind] * len(arguments))})")
        return self._assign(f"call {kind} @{name}({', '.join(f'{kind} {a}' for a in arguments)})")

    def _where(self, comparison: str, a: str, b: str, value: str) -> str:
        """`value` in the lanes where the comparison of a with b holds, and zero elsewhere."""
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
            a, b = values
            return self._where(_COMPARISONS[operation], a, b, self._splat(1.0))
        if operation == "if_else_zero":
            condition, value = values
            return self._where("une", condition, "zeroinitializer", value)
        if operation in LIBM:  # which takes one lane at a time
            results = []
            for lane in range(self._width):
                scalars = [self._extract(value, lane) for value in values]
                results.append(self._call("double", operation, scalars))
            return self._gather(results)
        name = f"llvm.{_INTRINSICS.get(operation, operation)}.v{self._width}f64"
        return self._call(vector, name, values)

    def _store_output(self, value: str, port: int, entry: int) -> None:
        if self._outputs[port].layout is LaneLayout.SHARED:
            self._store(self._extract(value, 0), f"%out{port}", entry, "double")
        else:
            self._store(value, f"%out{port}", entry * self._width)

    def _store_rows(self, values: list[str], port: int, first_entry: int) -> None:
        """Transpose a W x W block in log2(W) rounds, each swapping off-diagonal sub-blocks."""
        width, count = self._width, len(values)
        block = values + ["zeroinitializer"] * (width - count)
        for size in (1 << level for level in range(width.bit_length() - 1)):
            low = [width + j - size if j & size else j for j in range(width)]
            high = [pick + size for pick in low]
            for i in (i for i in range(width) if not i & size):
                pair = block[i], block[i + size]
                block[i] = self._shuffle(*pair, low)
                block[i + size] = self._shuffle(*pair, high)
        row_size = self._outputs[port].expression.numel()
        for lane, row in enumerate(block):
            kept = self._shuffle(row, "poison", range(count))
            self._store(kept, f"%out{port}", lane * row_size + first_entry, f"<{count} x double>")
