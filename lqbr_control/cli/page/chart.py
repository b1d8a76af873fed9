"""Line and scatter charts, as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

import numpy as np

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 360, 170, 48, 350, 8, 138
BUCKETS = 300  # about one a pixel


@dataclass(frozen=True)
class Series:
    label: str
    x: np.ndarray
    y: np.ndarray
    style: Literal["line", "dashed", "crosses", "faint"] = "line"


class _Axis:
    def __init__(self, values: np.ndarray, start: float, end: float, padding: float) -> None:
        low, high = (values.min(), values.max()) if values.size else (0.0, 1.0)
        least = max(1e-4 * abs(high), 1e-9)  # a flat signal's rounding is no news
        extra = padding * (high - low) if high - low > least else max(0.1 * abs(high), 1e-3)
        self.low, self.high, self._start, self._end = low - extra, high + extra, start, end

    def place(self, value: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(value, [self.low, self.high], [self._start, self._end]))

    def ticks(self) -> np.ndarray:
        rough = (self.high - self.low) / 5.5
        steps = 10 ** math.floor(math.log10(rough)) * np.array([1, 2, 5, 10])
        step = steps[steps >= rough][0]
        return step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) + 0.0


def chart(
    title: str,
    x_label: str,
    series: Sequence[Series],
    limits: Sequence[float] = (),
    *,
    timed: bool = False,
    log: bool = False,
) -> str:
    """`limits` are drawn where the data come near them. A `timed` chart follows the animation."""
    drawn = [_drawable(one, log) for one in series]
    xs, ys = (np.concatenate([points[i] for points in drawn]) for i in (0, 1))
    reach = 2 * np.ptp(ys) if ys.size else 0.0
    near = [v for v in limits if ys.size and ys.min() - reach <= v <= ys.max() + reach]
    scatter = any(one.style == "crosses" for one in series)
    x, y = _Axis(xs, LEFT, RIGHT, 0.06 * scatter), _Axis(np.append(ys, near), BOTTOM, TOP, 0.06)
    parts = [_frame(x, y, x_label, log)]
    parts += [f'<path class="limit" d="M{LEFT} {y.place(v):.1f}H{RIGHT}"/>' for v in near]
    legend = ['<span class="key limit">limit</span>'] if near else []
    labels = list(dict.fromkeys(one.label for one in series))
    looks = {}
    for one, (xs, ys) in zip(series, drawn, strict=True):
        look = looks[one.label] = f"{one.style} c{labels.index(one.label) % 6}"
        points = [f"{a:.1f} {b:.1f}" for a, b in zip(x.place(xs), y.place(ys), strict=True)]
        if one.style == "crosses" or len(points) == 1:
            outline = "".join(f"M{point}m-3 -3l6 6m0 -6l-6 6" for point in points)
        else:
            outline = "M" + "L".join(points) if points else ""
        parts.append(f'<path class="series {look}" d="{outline}"/>')
    legend[:0] = [f'<span class="key {looks[k]}">{escape(k)}</span>' for k in labels if k]
    if timed:
        axis = f"{x.low} {x.high} {LEFT} {RIGHT}"
        parts.append(f'<path class="cursor" d="M0 {TOP}V{BOTTOM}" data-axis="{axis}"/>')
    return (
        f"<figure><figcaption><b>{escape(title)}</b>{''.join(legend)}</figcaption>"
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(title)}">'
        f"{''.join(parts)}</svg></figure>"
    )


def _frame(x: _Axis, y: _Axis, x_label: str, log: bool) -> str:
    parts = [f'<text x="{(LEFT + RIGHT) / 2}" y="{HEIGHT - 4}">{escape(x_label)}</text>']
    for tick in x.ticks():
        parts.append(
            f'<path class="rule" d="M{x.place(tick):.1f} {TOP}V{BOTTOM}"/>'
            f'<text x="{x.place(tick):.1f}" y="{BOTTOM + 13}">{tick:.6g}</text>'
        )
    for tick in y.ticks():
        label = f"{10**tick:.3g}" if log else f"{tick:.6g}"
        parts.append(
            f'<path class="rule" d="M{LEFT} {y.place(tick):.1f}H{RIGHT}"/>'
            f'<text class="end" x="{LEFT - 5}" y="{y.place(tick) + 3:.1f}">{label}</text>'
        )
    return "".join(parts)


def _drawable(series: Series, log: bool) -> tuple[np.ndarray, np.ndarray]:
    """Finite points; of many, each bucket's least and greatest, so that no spike is lost."""
    x, y = np.asarray(series.x, float), np.asarray(series.y, float)
    keep = (np.abs(x) < 1e150) & (np.abs(y) < 1e150) & ((y > 0) | (not log))
    x, y = x[keep], np.log10(y[keep]) if log else y[keep]
    if len(x) <= 2 * BUCKETS or series.style == "crosses":
        return x, y
    buckets = np.array_split(np.arange(len(x)), BUCKETS)
    extremes = [b[pick(y[b])] for b in buckets for pick in (np.argmin, np.argmax)]
    chosen = np.unique([0, *extremes, len(x) - 1])
    return x[chosen], y[chosen]
