"""Line and scatter charts, as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

import numpy as np

# The size of a chart and the edges of its plot, in pixels.
WIDTH = 360
HEIGHT = 170
LEFT = 48
RIGHT = 350
TOP = 8
BOTTOM = 138
PADDING = 0.06  # around the data, as a fraction of their range
BUCKETS = 300  # that a long series is thinned to, about one per pixel
COLOURS = 6  # in page.css


@dataclass(frozen=True)
class Series:
    """One curve, or one set of points. Series with the same label have the same colour."""

    label: str
    x: np.ndarray
    y: np.ndarray
    style: Literal["line", "dashed", "crosses", "faint"] = "line"


class _Axis:
    """Maps the range of some values onto the pixels from `start` to `end`."""

    def __init__(self, values: np.ndarray, start: float, end: float, padding: float) -> None:
        low, high = (values.min(), values.max()) if values.size else (0.0, 1.0)
        if high - low > max(1e-4 * abs(high), 1e-9):
            margin = padding * (high - low)
        else:  # The signal is flat, and its rounding errors must not fill the chart.
            margin = max(0.1 * abs(high), 1e-3)
        self.low = low - margin
        self.high = high + margin
        self._pixels = [start, end]

    def pixel(self, value: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(value, [self.low, self.high], self._pixels))

    def ticks(self) -> np.ndarray:
        """Return about five round values, a step of 1, 2 or 5 times a power of ten apart."""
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
    """Return a figure as HTML.

    `limits` are drawn only if the data come near them. A `timed` chart has a cursor that follows
    the animation, and `log` makes the y axis logarithmic.
    """
    drawn = [_drawable(curve, log) for curve in series]
    all_x = np.concatenate([xs for xs, _ in drawn])
    all_y = np.concatenate([ys for _, ys in drawn])
    near_limits = _near(limits, all_y)
    scatter = any(curve.style == "crosses" for curve in series)
    x = _Axis(all_x, LEFT, RIGHT, PADDING if scatter else 0.0)
    y = _Axis(np.append(all_y, near_limits), BOTTOM, TOP, PADDING)
    parts = [_frame(x, y, x_label, log)]
    for limit in near_limits:
        parts.append(f'<path class="limit" d="M{LEFT} {y.pixel(limit):.1f}H{RIGHT}"/>')
    labels = list(dict.fromkeys(curve.label for curve in series))
    classes = {}  # of CSS, by label
    for curve, (xs, ys) in zip(series, drawn, strict=True):
        classes[curve.label] = f"{curve.style} c{labels.index(curve.label) % COLOURS}"
        path = _path(x.pixel(xs), y.pixel(ys), curve.style == "crosses")
        parts.append(f'<path class="series {classes[curve.label]}" d="{path}"/>')
    legend = [
        f'<span class="key {classes[label]}">{escape(label)}</span>' for label in labels if label
    ]
    if near_limits:
        legend.append('<span class="key limit">limit</span>')
    if timed:
        axis = f"{x.low} {x.high} {LEFT} {RIGHT}"
        parts.append(f'<path class="cursor" d="M0 {TOP}V{BOTTOM}" data-axis="{axis}"/>')
    return (
        f"<figure><figcaption><b>{escape(title)}</b>{''.join(legend)}</figcaption>"
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(title)}">'
        f"{''.join(parts)}</svg></figure>"
    )


def _near(limits: Sequence[float], values: np.ndarray) -> list[float]:
    if not values.size:
        return []
    reach = 2 * np.ptp(values)
    return [limit for limit in limits if values.min() - reach <= limit <= values.max() + reach]


def _path(xs: np.ndarray, ys: np.ndarray, crosses: bool) -> str:
    """Return SVG path data for a line through these pixels, or for a cross at each."""
    points = [f"{x:.1f} {y:.1f}" for x, y in zip(xs, ys, strict=True)]
    if crosses or len(points) < 2:
        return "".join(f"M{point}m-3 -3l6 6m0 -6l-6 6" for point in points)
    return "M" + "L".join(points)


def _frame(x: _Axis, y: _Axis, x_label: str, log: bool) -> str:
    parts = [f'<text x="{(LEFT + RIGHT) / 2}" y="{HEIGHT - 4}">{escape(x_label)}</text>']
    for tick in x.ticks():
        parts.append(
            f'<path class="rule" d="M{x.pixel(tick):.1f} {TOP}V{BOTTOM}"/>'
            f'<text x="{x.pixel(tick):.1f}" y="{BOTTOM + 13}">{tick:.6g}</text>'
        )
    for tick in y.ticks():
        label = f"{10**tick:.3g}" if log else f"{tick:.6g}"
        parts.append(
            f'<path class="rule" d="M{LEFT} {y.pixel(tick):.1f}H{RIGHT}"/>'
            f'<text class="end" x="{LEFT - 5}" y="{y.pixel(tick) + 3:.1f}">{label}</text>'
        )
    return "".join(parts)


def _drawable(series: Series, log: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the finite points. Thinning keeps each bucket's min and max, and so every spike."""
    x, y = np.asarray(series.x, float), np.asarray(series.y, float)
    keep = (np.abs(x) < 1e150) & (np.abs(y) < 1e150)
    if log:
        keep &= y > 0
    x = x[keep]
    y = np.log10(y[keep]) if log else y[keep]
    if len(x) <= 2 * BUCKETS or series.style == "crosses":
        return x, y
    buckets = np.array_split(np.arange(len(x)), BUCKETS)
    extremes = [bucket[pick(y[bucket])] for bucket in buckets for pick in (np.argmin, np.argmax)]
    chosen = np.unique([0, *extremes, len(x) - 1])
    return x[chosen], y[chosen]
