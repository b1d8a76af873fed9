"""What the first release wrote still opens, and does what it did."""

import json

import numpy as np
import pytest
from support.scenarios import configured

from lqbr_control.cli.main import main
from lqbr_control.errors import ConfigError
from lqbr_control.messages.recording import Recording
from lqbr_control.messages.report import Mode
from lqbr_control.workflows.lockstep import Lockstep

CONFIGURATIONS = ["pendulum", "cartpole", "cartpole_uncertain", "arm_payload"]
POLICIES = ["cartpole_linear", "cartpole_dynamic", "pendulum_local"]


def test_no_released_file_is_left_out(released):
    files = {f"{name}.yaml" for name in CONFIGURATIONS} | {f"{name}.json" for name in POLICIES}
    files |= {"cartpole_run.npz", "arm.urdf", "cartpole.urdf", "pendulum.urdf"}
    assert {path.name for path in released.iterdir()} == files


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_a_configuration_reaches_its_goal(released, name):
    assert Lockstep(*configured(str(released / f"{name}.yaml"), {})).run().succeeded


@pytest.mark.parametrize("name", POLICIES)
def test_a_saved_policy_runs(released, name):
    robot = name.split("_")[0]
    values = {"policy.file": str(released / f"{name}.json")}
    values |= {"simulation.start": [0, 0.1]} if robot == "cartpole" else {}
    assert Lockstep(*configured(str(released / f"{robot}.yaml"), values)).run().succeeded


# Where release 0.1.0 put each field for a cart-pole, which has two joints, one motor and two links.
FORMAT_1 = {
    "reports": {"time": [0], "mode": [1], "epoch": [2], "arming": [3]}
    | {"position": [4, 5], "velocity": [6, 7], "disturbance": [8, 9]}
    | {"command": [10], "applied": [11], "residual": [12, 13]},
    "truth": {"time": [0], "position": [1, 2], "velocity": [3, 4], "effort": [5]},
    "solves": {"time": [0], "status": [1], "iterations": [2], "cost": [3], "seconds": [4]},
    "plans": {"time": [0], "position": [1, 2], "velocity": [3, 4], "damping": [5, 6]}
    | {"friction": [7, 8], "actuator_gain": [9], "disturbance": [10, 11], "loop_delay": [12]}
    | {"link_mass": [13, 14]},
}
PAYLOAD = {"payload_mass": [15], "payload_offset": [16, 17, 18]}


def assert_fields(track, columns, rows):
    assert sorted(np.concatenate(list(columns.values()))) == list(range(rows.shape[1]))
    for field, indices in columns.items():
        np.testing.assert_array_equal(track[field], rows[:, indices], err_msg=field)


def write_format_1(released, path, settings, faults, **tracks):
    with np.load(released / "cartpole_run.npz") as stored:
        header = json.loads(stored["header"].item())
    header |= {"settings": header["settings"] | settings, "faults": faults}
    np.savez(path, header=json.dumps(header), **tracks)


def test_a_recording_keeps_every_number_and_makes_a_page(released, tmp_path):
    path = released / "cartpole_run.npz"
    recording = Recording.load(path)
    recording.save(tmp_path / "again.npz")
    again = Recording.load(tmp_path / "again.npz")
    with np.load(path) as stored:
        assert set(stored.files) == {"header", *recording.tracks} == {"header", *FORMAT_1}
        for name, track in recording.tracks.items():
            assert_fields(track, FORMAT_1[name], stored[name])
            np.testing.assert_array_equal(again.tracks[name].rows, track.rows)
    plans = recording.tracks["plans"]  # By its end, the run had learned the simulated robot.
    assert plans["link_mass"][-1] == pytest.approx([1.3, 0.7], abs=0.05)
    assert plans["loop_delay"][-1] == pytest.approx([0.025], abs=0.001)
    assert main(["report", str(path), "-o", str(tmp_path / "run.html")]) == 0


def test_a_fault_dump_gains_what_the_reports_have_gained(released, tmp_path):
    rows = np.random.default_rng(0).random((6, 14))
    rows[:, FORMAT_1["reports"]["mode"]] = np.arange(6)[:, None]
    path, faults = tmp_path / "fault.npz", ["1.2 s: the state is stale"]
    write_format_1(released, path, {"robot.adds_gravity": True}, faults, reports=rows)
    dump = Recording.load(path)
    assert dump.faults == faults and list(dump.tracks) == ["reports"]
    reports = dump.tracks["reports"]
    assert_fields(reports, FORMAT_1["reports"], rows)
    modes = [str(Mode(int(mode))) for mode in reports.scalar("mode")]
    assert modes == ["disarmed", "superseded", "active", "holding", "fault", "releasing"]
    assert reports.scalar("driven").tolist() == [0, 1, 1, 1, 1, 1]
    assert reports["adds_gravity"].all()
    for field in ("outside", "load", "adds_payload", "reversed", "softened"):
        assert not reports[field].any()
    assert main(["report", str(path)]) == 0


def test_recorded_plans_keep_their_masses_and_gain_the_configured_rotors(released, tmp_path):
    plans = np.random.default_rng(0).random((3, 19))
    settings = {"robot.payload_frame": "tip", "robot.rotor_inertia": [0.3, 0.01]}
    path = tmp_path / "run.npz"
    write_format_1(released, path, settings, [], reports=np.zeros((1, 14)), plans=plans)
    track = Recording.load(path).tracks["plans"]
    assert_fields(track, FORMAT_1["plans"] | PAYLOAD, plans)
    assert track["rotor_inertia"].tolist() == 3 * [[0.3, 0.01]]


def test_a_recording_whose_columns_do_not_fit_is_refused(released, tmp_path):
    write_format_1(released, tmp_path / "run.npz", {}, [], reports=np.zeros((1, 15)))
    with pytest.raises(ConfigError, match="its reports do not fit its robot"):
        Recording.load(tmp_path / "run.npz")
