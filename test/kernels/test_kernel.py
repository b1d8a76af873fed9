import casadi as ca
import numpy as np
import pytest

from lqbr_control.errors import ModelError
from lqbr_control.kernels import emit, products
from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.kernels.kernel import Kernel, aligned_zeros
from lqbr_control.kernels.ports import lanes, rows, shared


def every_operation(a, b, c):
    small = a / (1 + a**2)
    unary = [ca.sin, ca.cos, ca.tan, ca.exp, ca.expm1, ca.atan, ca.sinh, ca.cosh, ca.tanh, ca.erf]
    unary += [ca.asinh, ca.floor, ca.ceil, ca.fabs, ca.sign, ca.logic_not]
    binary = [ca.atan2, ca.fmin, ca.fmax, ca.copysign, ca.hypot, ca.fmod, ca.remainder]
    return ca.vertcat(
        *(f(a) for f in unary),
        *(f(small) for f in (ca.asin, ca.acos, ca.atanh, ca.log1p)),
        *(f(1 + b**2) for f in (ca.sqrt, ca.log, ca.acosh, lambda x: x**c, lambda x: x**1.3)),
        *(f(a, b) for f in binary),
        *(f(a < b, b <= c) for f in (ca.logic_and, ca.logic_or, ca.eq, ca.ne)),
        ca.if_else(a > 0, 1 / b, -c),
        2 * a,
        3.5,
        c,
    )


@pytest.mark.parametrize("width", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("part_length", [7, 3000])
def test_any_width_and_layout_matches_casadi(width, part_length, monkeypatch, tmp_path):
    monkeypatch.setenv("LQBR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(emit, "PART_LENGTH", part_length)
    a, b, c = ca.SX.sym("a"), ca.SX.sym("b", 3), ca.SX.sym("c")
    values = every_operation(a, b[1], c)
    kernel = Kernel("test", [lanes(a), rows(b), shared(c)], [rows(values), lanes(values)], width)
    rng = np.random.default_rng(width)
    inputs = rng.normal(size=width), rng.normal(size=(width, 3)), rng.normal(size=1)
    by_row, by_lane = aligned_zeros(width, values.numel()), aligned_zeros(values.numel(), width)
    kernel.bind(*inputs, by_row, by_lane)()
    oracle = ca.Function("oracle", [a, b, c], [values]).map(width)
    expected = oracle(inputs[0], inputs[1].T, inputs[2]).full()
    np.testing.assert_allclose(by_lane, expected, rtol=1e-13, atol=1e-15)
    np.testing.assert_array_equal(by_row, by_lane.T)


def test_sine_and_cosine_keep_their_precision_over_many_turns():
    x = ca.SX.sym("x")
    function = CompiledFunction("sinusoids", [x], [ca.vertcat(ca.sin(x), ca.cos(x))])
    rng = np.random.default_rng(0)
    angles = np.concatenate([rng.uniform(-s, s, 500) for s in (1e-8, 4, 1e3, 1e6)])
    angles = np.append(angles, [*np.arange(-8, 9) * np.pi / 2, np.nan])
    actual = np.array([function(angle)[0] for angle in angles])
    np.testing.assert_allclose(actual.T, [np.sin(angles), np.cos(angles)], rtol=0, atol=1e-15)


def test_a_wrong_buffer_is_refused_before_it_can_be_overrun():
    x = ca.SX.sym("x", 3)
    with pytest.raises(ValueError, match="12 contiguous doubles"):
        Kernel("test", [lanes(x)], [lanes(2 * x)], 4).bind(np.zeros(12), np.zeros(11))


def test_an_operation_without_an_instruction_is_named():
    x = ca.SX.sym("x")
    with pytest.raises(ModelError, match="ERFINV"):
        CompiledFunction("test", [x], [ca.erfinv(x)])


@pytest.mark.parametrize("width", [1, 4, 8])
@pytest.mark.parametrize("layout", [shared, lanes])
def test_looped_products_match_numpy(width, layout, monkeypatch):
    """Factors read in place, computed, sparse and chained, and a result read only in part."""
    monkeypatch.setattr(products, "MIN_LOOPED", 50)
    a, b, times = ca.SX.sym("a", 13, 9), ca.SX.sym("b", 9, 11), products.Products()
    first = times(layout(a), b)
    mixed = ca.horzcat(2 * a[:11, :].T, ca.SX.eye(9)[:, :2])
    second = ca.tril(times(layout(mixed), first)[:, :9])
    third = times(layout(a[::2, ::-1]), ca.sin(b))
    outputs = [first, second, third]
    kernel = Kernel("test", [layout(a), lanes(b)], list(map(lanes, outputs)), width, times)
    assert len(times.looped) == 3

    random = np.random.default_rng(width)
    A = random.normal(size=(13, 9, 1 if layout is shared else width))
    B = random.normal(size=(9, 11, width))
    results = [aligned_zeros(*output.shape, width) for output in outputs]
    kernel.bind(A, B, *results)()
    for lane in range(width):
        a, b = A[..., lane % A.shape[2]], B[..., lane]
        mixed = np.hstack([2 * a[:11].T, np.eye(9)[:, :2]])
        expected = a @ b, np.tril((mixed @ a @ b)[:, :9]), a[::2, ::-1] @ np.sin(b)
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(result[..., lane], wanted, rtol=0, atol=1e-12)
