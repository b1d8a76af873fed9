"""A CasADi function as a list of primitive instructions that a vector unit can run."""

import math
from typing import NamedTuple

import casadi as ca

from lqbr_control.errors import ModelError

# CasADi's operations: those that LLVM has on vectors, those that the C library computes, and those
# that `Program` rewrites in terms of the others.
_DIRECT = "add sub mul neg sqrt fabs floor ceil fmin fmax copysign lt le eq ne if_else_zero".split()
LIBM = (
    "exp expm1 log log1p pow tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf "
    "hypot fmod remainder"
).split()
_COMPOSED = "div inv sq twice constpow sign not and or sin cos assign".split()
_NAMES = {getattr(ca, f"OP_{name.upper()}"): name for name in [*_DIRECT, *LIBM, *_COMPOSED]}

# pi in two parts; the first has 32 bits, so its product with up to 2^21 half turns is exact.
_PI_HEAD = math.floor(math.pi * 2**30) / 2**30
_PI_TAIL = (math.pi - _PI_HEAD) + math.sin(math.pi)
_TAYLOR_TERMS = 11  # (pi/2)^22 / 22! = 2e-17


class Instruction(NamedTuple):
    """One operation. Later instructions name its result by its index in the program."""

    operation: str  # a primitive, or "constant", "input" or "output"
    operands: tuple[int, ...] = ()
    port: int = 0  # which input or output is read or written
    entry: int = 0  # which of that port's values
    constant: str = ""  # in hexadecimal, so that -0.0 differs from 0.0 and NaN equals itself


SKIP = Instruction("skip")  # takes the place of a removed instruction, so that indices stay valid


class Program:
    """A function's `instructions`, in which no operation on the same operands occurs twice."""

    def __init__(self, function: ca.Function) -> None:
        self.instructions: list[Instruction] = []
        self._indices: dict[Instruction, int] = {}
        registers: dict[int, int] = {}  # the instruction whose result each of CasADi's now holds
        for k in range(function.n_instructions()):
            code = function.instruction_id(k)
            source, target = function.instruction_input(k), function.instruction_output(k)
            if code == ca.OP_OUTPUT:
                port, nonzero = target
                entry = function.sparsity_out(port).row(nonzero)
                self._append(Instruction("output", (registers[source[0]],), port, entry))
            elif code == ca.OP_INPUT:
                port, entry = source
                registers[target[0]] = self._append(Instruction("input", (), port, entry))
            elif code == ca.OP_CONST:
                registers[target[0]] = self._constant(function.instruction_constant(k))
            elif code in _NAMES:
                registers[target[0]] = self._lower(_NAMES[code], *(registers[i] for i in source))
            else:
                name = next(n for n in dir(ca) if n.startswith("OP_") and getattr(ca, n) == code)
                raise ModelError(
                    f"The CasADi operation {name} cannot be compiled: "
                    "write it with arithmetic, comparisons and elementary functions."
                )

    def _append(self, instruction: Instruction) -> int:
        index = self._indices.setdefault(instruction, len(self.instructions))
        if index == len(self.instructions):
            self.instructions.append(instruction)
        return index

    def _constant(self, value: float) -> int:
        return self._append(Instruction("constant", constant=float(value).hex()))

    def _do(self, operation: str, *operands: int) -> int:
        if operation in ("add", "mul"):  # they commute, so a + b can reuse b + a
            operands = tuple(sorted(operands))
        return self._append(Instruction(operation, operands))

    def _lower(self, name: str, *operands: int) -> int:
        """Append the primitives that compute one of CasADi's operations."""
        do, constant = self._do, self._constant
        a, b = operands[0], operands[-1]
        match name:
            case "assign":
                return a
            case "inv":
                return do("div", constant(1), a)
            case "div":  # a factorization's many quotients then share one division
                return do("mul", a, self._lower("inv", b))
            case "sq":
                return do("mul", a, a)
            case "twice":
                return do("add", a, a)
            case "constpow":
                return do("pow", a, b)
            case "sign":
                return do("sub", do("lt", constant(0), a), do("lt", a, constant(0)))
            case "not":
                return do("eq", a, constant(0))
            case "and":
                return do("if_else_zero", a, do("ne", b, constant(0)))
            case "or":
                return do("fmax", do("ne", a, constant(0)), do("ne", b, constant(0)))
            case "sin" | "cos":
                return self._sinusoid(a, odd=name == "sin")
        return do(name, *operands)

    def _sinusoid(self, angle: int, odd: bool) -> int:
        """The sine if `odd`, else the cosine: (-1)^k times a Taylor series in r = angle - k pi.

        The C library would take one lane at a time.
        """
        do, constant = self._do, self._constant
        half_turns = do("rint", do("mul", angle, constant(1 / math.pi)))
        r = angle
        for part in (_PI_HEAD, _PI_TAIL):
            r = do("sub", r, do("mul", half_turns, constant(part)))
        turns = do("mul", half_turns, constant(0.5))
        parity = do("sub", turns, do("floor", turns))  # 0 or 1/2
        sign = do("sub", constant(1), do("mul", parity, constant(4)))
        power = do("mul", r, r)
        terms = [constant((-1) ** i / math.factorial(2 * i + odd)) for i in range(_TAYLOR_TERMS)]
        while len(terms) > 1:  # Estrin's scheme: the depth grows with the log of the degree
            pairs = zip(terms[::2], terms[1::2], strict=False)
            unpaired = terms[len(terms) // 2 * 2 :]
            terms = [do("add", low, do("mul", high, power)) for low, high in pairs] + unpaired
            if len(terms) > 1:
                power = do("mul", power, power)
        (series,) = terms
        factor = do("mul", sign, r) if odd else sign
        return do("mul", factor, series)
