"""Published problems, from the folder lq_cases under LQBR_TEST_DATA."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from linear_calls import solve
from linear_oracle import in_other_coordinates, true_cost
from threadpoolctl import threadpool_limits

DATA = os.environ.get("LQBR_TEST_DATA")
CASES = sorted(Path(DATA, "lq_cases").glob("*.json")) if DATA else []
# AC2 has no minimizer, and AC10 is too ill-conditioned for its reference to be exact.
ALLOWANCE = {"compleib_ac2_h2": 1e-2, "compleib_ac10_lq": 1e-2}


@pytest.mark.skipif(not DATA, reason="LQBR_TEST_DATA is not set")
@pytest.mark.parametrize("moved", [False, True], ids=["as_given", "other_coordinates"])
@pytest.mark.parametrize("path", CASES, ids=[path.stem for path in CASES])
def test_reaches_the_reference_cost_without_a_first_gain(path, moved):
    case = json.loads(path.read_text())
    keys = (*"ABCQRNVS", "X0", "mask")
    given = {key: np.array(case[key], float) for key in keys if key in case}
    given["discrete"] = case["time"] == "discrete"
    problem, restore = in_other_coordinates(given, seed=1) if moved else (given, np.asarray)
    with threadpool_limits(1):
        design = solve(problem)
    # The gain is judged in the published coordinates, where the oracle is most accurate.
    allowance = ALLOWANCE.get(path.stem, 1e-6)
    cost = true_cost(restore(design.K), **given)
    assert cost <= case["reference_cost"] * (1 + allowance)
    assert design.cost == pytest.approx(cost, rel=10 * allowance)
