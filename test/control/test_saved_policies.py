"""`lqbr design` and `lqbr optimize` on configurations, and their policies in the controller."""

import json
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from support.scenarios import configured

from lqbr_control.cli.main import main
from lqbr_control.messages.report import Mode
from lqbr_control.workflows.lockstep import Lockstep

NEAR_UPRIGHT = "simulation.start=[0.05, 0.08]"


def lqbr(capsys, command, config, *arguments, settings=()):
    overrides = [f"--set={setting}" for setting in settings]
    assert main([command, config, *map(str, arguments), *overrides, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_design_gives_the_riccati_gain_of_the_textbook_pendulum(capsys):
    inertia, weight, damping, dt = 0.25**2 + 0.02086, 9.81 * 0.25, 0.01, 0.02
    rate = np.array([dt * weight, inertia, dt]) / (inertia + dt * damping)  # v+ from (q, v, u)
    step = np.array([[1, 0, 0] + dt * rate, rate])
    A, B, R = step[:, :2], step[:, 2:], np.array([[0.1]])
    P = solve_discrete_are(A, B, np.diag([10, 0.1]), R)
    expected = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
    np.testing.assert_allclose(lqbr(capsys, "design", "pendulum")["K"], expected, rtol=1e-3)


def test_a_design_for_delay_and_spread_holds_where_the_nominal_one_does_not(capsys, tmp_path):
    plant = [NEAR_UPRIGHT, "simulation.delay=0.06", "estimator.disturbance_bandwidth=0"]
    robust = ["optimize.delay=0.05", "uncertain.actuator_gain=[0.8, 1.2]"]
    settled = []
    for settings in ([], robust):
        lqbr(capsys, "design", "cartpole", "-o", tmp_path / "policy.json", settings=settings)
        saved = f"policy.file={tmp_path / 'policy.json'}"
        settled.append(lqbr(capsys, "simulate", "cartpole", settings=[*plant, saved])["settled"])
    assert settled == [False, True]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("cartpole", ["policy.structure=time_varying"]),
        ("cartpole", ["policy.structure=linear", NEAR_UPRIGHT]),
        ("cartpole", ["policy={structure: features, features: [trigonometric]}", NEAR_UPRIGHT]),
        ("cartpole", ["policy={structure: dynamic, sensors: [position], memory: 2}", NEAR_UPRIGHT]),
        ("pendulum", ["policy.structure=local", "optimize={starts: 300, velocity_spread: 4}"]),
    ],
)
def test_every_structure_is_optimized_saved_and_run_without_a_server(
    name, settings, capsys, tmp_path
):
    file, page = tmp_path / "my policy.json", tmp_path / "page.html"
    result = lqbr(capsys, "optimize", name, "-o", file, "--report", page, settings=settings)
    assert result["stabilized"] > 0.9
    assert f"{result['cost']:.6g}" in page.read_text()
    assert lqbr(capsys, "simulate", name, settings=[*settings, f"policy.file={file}"])["settled"]
    assert main(["simulate", "acrobot", f"--set=policy.file={file}"]) == 2
    assert f"made for {name}" in capsys.readouterr().err


def test_on_hardware_a_saved_policy_waits_to_be_started(capsys, tmp_path):
    lqbr(capsys, "design", "cartpole", "-o", tmp_path / "policy.json")
    values = {"policy.file": str(tmp_path / "policy.json"), "simulation.start": [0.3, 0.0]}
    loop = Lockstep(*configured("cartpole", values), hardware=True)
    loop.run(0.05)
    assert "not armed" in loop.controller.run_saved_policy()
    assert loop.controller.arm(loop.plant.time) is None
    loop.run(0.3)
    assert loop.controller.mode is Mode.HOLDING
    assert loop.plant.position[0] == pytest.approx(0.3, abs=1e-3)
    assert loop.controller.run_saved_policy() is None
    assert loop.run().settled


def test_compare_ranks_structures_against_full_state_feedback(capsys):
    settings = ["optimize={starts: 16, iterations: 10, regions: 3}"]
    rows = lqbr(capsys, "optimize", "cartpole", "--compare", settings=settings)["structures"]
    rows = {row["name"]: row for row in rows}
    assert [rows["full state"][key] for key in ("relative_cost", "parameters", "stabilized")] == [
        1,
        4,
        1,
    ]
    assert "no first linear policy" in rows["linear, positions only"]["failure"]
    assert 1 < rows["dynamic, positions only"]["relative_cost"] < 3


def test_ctrl_c_saves_the_best_policy_so_far(tmp_path):
    settings = "optimize={method: gradient_descent, iterations: 99999, starts: 50000}"
    command = [sys.executable, "-m", "lqbr_control.cli.main", "optimize", "cartpole", "--json"]
    command += ["-o", tmp_path / "p.json", "--set=policy.structure=linear", f"--set={settings}"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(command, preexec_fn=listen, **streams) as run:
        shown = next(line for line in run.stderr if "cost" in line and "iteration" in line)
        run.send_signal(signal.SIGINT)
        result = json.loads(run.communicate()[0])
    assert result["status"] == "interrupted"
    assert result["cost"] <= float(shown.split("cost ")[1].split(",")[0]) * (1 + 1e-5)
    assert json.loads((tmp_path / "p.json").read_text())["structure"] == "linear"
