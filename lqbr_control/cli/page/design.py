"""The page of a linear design."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lqbr_control.cli.page import document as doc
from lqbr_control.cli.page.chart import Series, chart
from lqbr_control.linear import LinearDesign

MAX_RESPONSES = 6
MAX_OUTPUTS = 4  # per response
SAMPLES = 300  # per response


def write_design_page(
    path: str | Path,
    design: LinearDesign,
    title: str = "Linear design",
    notes: Sequence[str] = (),
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> None:
    """`inputs` and `outputs` name the rows and columns of K. Those left out are numbered."""
    margins = design.margins
    min_gain, max_gain = margins.gain
    nu, ny = design.compensator.D.shape
    memory = [f"z{i}" for i in range(len(design.K) - nu)]
    inputs = [*inputs, *(f"u{i}" for i in range(len(inputs), nu))]
    outputs = [*outputs, *(f"y{i}" for i in range(len(outputs), ny))]
    unit = "steps" if design.dt is True else "s"
    figures = {
        "Cost": f"{design.cost:.6g}",
        "Above full-state LQR": _with_unit(100 * design.loss, "%"),
        "Gain margin": f"{min_gain:.3g} to {_with_unit(max_gain, '')}",
        "Phase margin": _with_unit(margins.phase, "°"),
        "Delay margin": _with_unit(margins.delay, f" {unit}"),
        "Newton steps": str(design.iterations),
    }
    parts = [
        doc.notes([*notes, *design.notes]),
        doc.figures(figures),
        doc.section(
            "Gains",
            "K of u = -K y" + (", with the compensator's states z." if memory else "."),
            doc.matrix(design.K, [*inputs, *memory], [*outputs, *memory]),
        ),
        doc.section(
            "Closed loop",
            f"Poles, and the response from 1 in each of the first {MAX_RESPONSES} states.",
            doc.grid([_poles(design), *_responses(design, outputs[:ny], f"time ({unit})")]),
        ),
    ]
    doc.write_page(path, title, str(design.status).replace("_", " "), design.stable, parts)


def _with_unit(value: float, unit: str) -> str:
    return f"{value:.3g}{unit}" if math.isfinite(value) else "∞"


def _poles(design: LinearDesign) -> str:
    poles = np.concatenate(design.model_poles)
    if design.dt:
        edge = np.exp(1j * np.linspace(0, math.tau, 100))
    else:
        edge = 1j * np.array([-1, 1]) * (np.abs(poles.imag).max() or 1.0)
    series = [
        Series("poles", poles.real, poles.imag, "crosses"),
        Series("edge of stability", edge.real, edge.imag, "dashed"),
    ]
    return chart("Poles", "real part", series)


def _responses(design: LinearDesign, outputs: Sequence[str], x_label: str) -> list[str]:
    """Chart the outputs that move furthest, until the slowest mode has died away."""
    if not design.stable:
        return []
    times, responses = design.responses(MAX_RESPONSES, SAMPLES)
    charts = []
    for state, response in enumerate(responses):
        peaks = np.abs(response[:, : len(outputs)]).max(axis=0)
        largest = np.sort(np.argsort(-peaks)[:MAX_OUTPUTS])
        series = [Series(outputs[i], times, response[:, i]) for i in largest]
        charts.append(chart(f"From state {state}", x_label, series))
    return charts
