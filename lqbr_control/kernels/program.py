"""A CasADi function as a list of primitive steps, each of which has a vector instruction."""

import math
from typing import NamedTuple

import casadi as ca

from lqbr_control.errors import ModelError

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


class Step(NamedTuple):
    operation: str  # a primitive, or "constant", "input" or "output"
    operands: tuple[int, ...] = ()  # earlier steps
    detail: tuple = ()  # a constant's (hex,); an input's or output's (port, index)


class Program:
    def __init__(self, function: ca.Function) -> None:
        self.steps: list[Step] = []
        self._known: dict[Step, int] = {}
        registers: dict[int, int] = {}
        for k in range(function.n_instructions()):
            code = function.instruction_id(k)
            source, target = function.instruction_input(k), function.instruction_output(k)
            if code == ca.OP_OUTPUT:
                index = function.sparsity_out(target[0]).row(target[1])
                self._append(Step("output", (registers[source[0]],), (target[0], index)))
            elif code == ca.OP_INPUT:
                registers[target[0]] = self._append(Step("input", (), tuple(source)))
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

    def _append(self, step: Step) -> int:
        index = self._known.setdefault(step, len(self.steps))
        if index == len(self.steps):
            self.steps.append(step)
        return index

    def _constant(self, value: float) -> int:
        return self._append(Step("constant", (), (float(value).hex(),)))

    def _do(self, operation: str, *operands: int) -> int:
        if operation in ("add", "mul"):
            operands = tuple(sorted(operands))
        return self._append(Step(operation, operands))

    def _lower(self, name: str, *operands: int) -> int:
        do, constant, a, b = self._do, self._constant, operands[0], operands[-1]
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
        """(-1)^k times a Taylor series in r = angle - k pi; libm would take one lane at a time."""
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
        return do("mul", do("mul", sign, r) if odd else sign, terms[0])
