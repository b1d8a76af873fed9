"""Every refusal and every note names its cause."""

import control
import numpy as np
import pytest
from linear_calls import solve
from scipy import signal

from lqbr_control.errors import ProblemError
from lqbr_control.linear import ImplicitModel, LinearModel, lqbr

CART = {"A": [[0, 1], [0, 0]], "B": [0, 1], "Q": np.eye(2), "R": 1}
SADDLE = np.diag([2.0, -1.0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": np.ones((2, 3))}, r"A has shape \(2, 3\), but must be square"),
        ({"A": [[0, 1], [0]]}, "A is ragged"),
        ({"A": [[0, 1j], [0, 0]]}, "A must hold real numbers.*complex"),
        ({"A": [[0, "1"], [0, 0]]}, "A must hold real numbers.*text"),
        ({"A": [[0, None], [0, 0]]}, "A must hold real numbers.*missing"),
        ({"A": np.zeros((501, 501))}, "limit is 500"),
        ({"A": [[0, np.nan], [0, 0]]}, r"A\[0, 1\] is NaN"),
        ({"B": [0, np.inf]}, r"B\[1, 0\] is infinite"),
        ({"B": np.ones((3, 1))}, r"B has shape \(3, 1\), but must be \(2, any\)"),
        ({"B": np.ones((2, 0))}, r"B has shape \(2, 0\)"),
        ({"C": np.ones((1, 3))}, r"C has shape \(1, 3\).*a column for each state"),
        ({"Q": np.eye(3)}, r"Q has shape \(3, 3\), but must be \(2, 2\)"),
        ({"Q": [[1, 0.5], [0, 1]]}, r"Q is not symmetric: Q\[0, 1\] = 0.5"),
        ({"Q": [1, -1]}, "Q is not positive semidefinite.*row 1"),
        ({"Q": None}, "Q and R are both needed"),
        ({"R": -1}, "R is not positive semidefinite"),
        ({"R": 0}, "R is not positive definite: input 0 costs nothing"),
        ({"B": np.eye(2), "R": np.ones((2, 2))}, r"a mix of inputs \[0, 1\] costs nothing"),
        ({"N": [2, 0]}, "N is too large for Q and R"),
        ({"W": 1, "V": 1, "S": 2 * np.eye(2)}, "S is too large for W and V"),
        ({"W": 1, "X0": 1}, "Leave X0 out, or give a discount"),
        ({"V": 1}, "white sensor noise.*compensator"),
        ({"mask": [0, 0]}, "free at least one"),
        ({"mask": [1, 2]}, "mask must hold 1"),
        ({"K0": np.ones((2, 2))}, r"K0 has shape \(2, 2\), but must be \(1, 2\)"),
        ({"dt": -1}, "dt must be a period"),
        ({"dt": 0.1, "discrete": False}, "disagree about the sample time"),
        ({"discount": 1.5, "dt": 1}, "discount must be a factor per step"),
        ({"order": 1.5}, "order must be a whole number"),
        ({"order": 10**6}, "order must be a whole number from 0 to 498"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"tolerance": np.nan}, "tolerance must be"),
        ({"weights": [1, 2]}, "weights must be 1 positive"),
        ({"A": SADDLE}, r"not stabilizable: its mode at 2 \(mostly state 0\).*no input"),
        ({"A": SADDLE, "B": [1, 1], "C": [0, 1]}, "mode at 2.*no sensor sees it"),
        ({"A": SADDLE, "B": [1, 1], "mask": [0, 1]}, "no sensor that the mask leaves in use"),
        ({"C": [1, 0]}, "No stabilizing gain was found from 33 starts"),
    ],
)
def test_refusal_names_the_cause(change, message):
    with pytest.raises(ProblemError, match=message):
        solve(CART | change)


@pytest.mark.parametrize(
    ("plant", "options", "message"),
    [
        (control.ss(-1, 1, 1, 1), {}, "D is not zero"),
        (signal.StateSpace(-1, 1, 1, 0), {"dt": 0.1}, "disagree about the sample time"),
        (control.tf(1, [1, 1]), {}, "plant is a state-space object"),
        ([LinearModel(1, 1), LinearModel(1, 0)], {}, "Model 1 is not stabilizable"),
        ([LinearModel(1, 1), LinearModel(1, -1)], {}, "No stabilizing gain.*of model"),
        ([LinearModel(-np.eye(2), [1, 1]), LinearModel(1, 1)], {}, "smallest model first"),
        ([LinearModel(1, 1)] * 2, {"follow": ImplicitModel(-1, 1)}, "follow an ExplicitModel"),
    ],
)
def test_unusable_models_are_named(plant, options, message):
    with pytest.raises(ProblemError, match=message):
        lqbr(plant, 1, 1, **options)


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"C": [[1, 0], [0, 1], [2, 3]]}, "C does not have full row rank: sensor 2"),
        (
            {"Q": [0, 1]},
            "Q is not detectable: the cost misses the mode at 0 (mostly state 0)",
        ),
        ({"R": 0, "discrete": True}, "R is not positive definite: input 0"),
    ],
)
def test_a_solvable_fault_gives_a_stable_design_and_a_note(change, note):
    design = solve(CART | change)
    assert (abs(design.poles) < 1 if design.dt else design.poles.real < 0).all()
    assert any(note in line for line in design.notes)
