"""What the first release wrote still opens, and does what it did."""

import numpy as np
import pytest
from support.scenarios import configured

from lqbr_control.cli.main import main
from lqbr_control.messages.recording import Recording
from lqbr_control.messages.report import Report
from lqbr_control.workflows.lockstep import Lockstep


@pytest.mark.parametrize("name", ["pendulum", "cartpole", "cartpole_uncertain", "arm_payload"])
def test_a_configuration_reaches_its_goal(released, name):
    assert Lockstep(*configured(str(released / f"{name}.yaml"), {})).run().succeeded


@pytest.mark.parametrize("name", ["cartpole_linear", "cartpole_dynamic", "pendulum_local"])
def test_a_saved_policy_runs(released, name):
    robot = name.split("_")[0]
    values = {"policy.file": str(released / f"{name}.json")}
    values |= {"simulation.start": [0, 0.1]} if robot == "cartpole" else {}
    assert Lockstep(*configured(str(released / f"{robot}.yaml"), values)).run().succeeded


def test_a_recording_keeps_every_number_and_makes_a_page(released, tmp_path):
    path = released / "cartpole_run.npz"
    recording = Recording.load(path)
    with np.load(path) as stored:
        for name, rows in recording.tracks.items():
            np.testing.assert_array_equal(rows[:, : stored[name].shape[1]], stored[name])
    assert recording.tracks["reports"].shape[1] == len(Report(recording.robot()).numbers)
    assert main(["report", str(path), "-o", str(tmp_path / "run.html")]) == 0
    recording.save(tmp_path / "again.npz")
    again = Recording.load(tmp_path / "again.npz")
    np.testing.assert_array_equal(again.tracks["plans"], recording.tracks["plans"])
