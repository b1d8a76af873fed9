import json

import numpy as np
import pytest
import yaml
from adaptive_cases import configured
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from lqbr_control.cli.main import main
from lqbr_control.messages.recording import Recording
from lqbr_control.messages.report import Mode
from lqbr_control.workflows.trials import run_trials

NAME = "cartpole_uncertain"


def lqbr(capsys, *arguments):
    code = main([str(argument) for argument in arguments])
    return code, *capsys.readouterr()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "run.npz"
    assert main(["simulate", NAME, "--set", "simulation.duration=3", "--record", str(path)]) == 0
    return path


def write_bag(folder, reports):
    """As a driver would send it: joints in its own order, the angle wrapped, a gripper between."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    state, array = "sensor_msgs/msg/JointState", "std_msgs/msg/Float64MultiArray"
    types, none = store.types, np.zeros(0)
    layout = types["std_msgs/msg/MultiArrayLayout"]([], 0)
    with Writer(folder, version=9) as bag:
        states = bag.add_connection("/bot/joint_states", state, typestore=store)
        commands = bag.add_connection("/bot/effort_controller/commands", array, typestore=store)
        active = reports.select(reports.scalar("mode") == Mode.ACTIVE)
        rows = zip(
            active.time, active["position"] + active["residual"], active["command"], strict=True
        )
        for seconds, (slider, pole), command in rows:
            stamp = 1_700_000_000 * 10**9 + round(seconds * 1e9)
            time = types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
            header = types["std_msgs/msg/Header"](time, "")
            positions = np.array([np.angle(np.exp(1j * pole)), slider])
            messages = [
                (states, types[state](header, ["pole", "slider"], positions, none, none)),
                (states, types[state](header, ["finger"], np.zeros(1), none, none)),
                (commands, types[array](layout, command)),
            ]
            for late, (connection, message) in enumerate(messages):
                bag.write(
                    connection,
                    stamp + 100_000 * late,
                    store.serialize_cdr(message, connection.msgtype),
                )


@pytest.mark.parametrize("source", ["recording", "bag"])
def test_identify_recovers_the_plant(source, recorded, tmp_path, capsys):
    if source == "bag":
        write_bag(tmp_path / "bag", Recording.load(recorded).tracks["reports"])
    code, out, _ = lqbr(capsys, "identify", NAME, tmp_path / "bag" if source == "bag" else recorded)
    found = yaml.safe_load(out)["/**"]["ros__parameters"]["robot"]
    assert code == 0 and "cannot determine" not in out
    assert found["link_mass"] == pytest.approx([1.3, 0.7], abs=0.06)
    assert found["friction"] == pytest.approx([0.5, 0.0], abs=0.06)
    assert found["delay"] == pytest.approx(0.025, abs=0.001)


def test_identify_says_what_the_data_cannot_determine(recorded, capsys):
    # A stronger motor and heavier links move alike.
    gain = "uncertain.actuator_gain=[0.6, 1.4]"
    found = json.loads(lqbr(capsys, "identify", NAME, recorded, "--set", gain, "--json")[1])
    assert {"link_mass cart", "actuator_gain slider"} <= set(found["undetermined"])
    assert "delay" not in found["undetermined"]
    assert found["settings"]["robot.actuator_gain"] == [1.0]


def test_identify_refuses_what_it_cannot_use(recorded, tmp_path, capsys):
    (tmp_path / "notes.mcap").write_text("not a bag")
    write_bag(tmp_path / "bag", Recording.load(recorded).tracks["reports"].select(slice(50)))
    cases = [
        ((NAME, tmp_path / "missing"), "There is no"),
        ((NAME, tmp_path / "notes.mcap"), "not a ROS 2 bag"),
        ((NAME, tmp_path / "bag"), "record longer"),
        ((NAME, tmp_path / "bag", "--set", "drive.state_topic=other"), "/bot/joint_states"),
        ((NAME, tmp_path / "bag", "--set", "drive.command_topic=other"), "no commands"),
        (("cartpole", recorded), "Nothing is uncertain"),
        (("pendulum", recorded), "is of the joints slider, pole"),
    ]
    for arguments, words in cases:
        code, _, error = lqbr(capsys, "identify", *arguments)
        assert code == 2 and words in error


def test_trials_do_not_depend_on_the_processes_and_the_worst_repeats(capsys):
    short = {"simulation.duration": 0.5}
    alone = list(run_trials(*configured(NAME, short), 3, jobs=1))
    options = "simulate", NAME, "--json", "--set", "simulation.duration=0.5"
    found = json.loads(lqbr(capsys, *options, "--trials", 3)[1])
    assert found["success_rate"] == 0.0  # no pole has been up for a second yet
    assert found["worst"]["rms_error"] == max(trial.verdict.rms_error for trial in alone)
    overrides = [f"--set={key}={value}" for key, value in found["worst"]["plant"].items()]
    again = json.loads(lqbr(capsys, *options, *overrides)[1])
    assert again["rms_error"] == found["worst"]["rms_error"]


def test_trials_need_ranges(capsys):
    code, _, error = lqbr(capsys, "simulate", "cartpole", "--trials", 5)
    assert code == 2 and "uncertain ranges" in error
