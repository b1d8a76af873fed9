"""Each kind of drive, under the settings that `lqbr init` writes for it."""

import json
from collections import deque
from dataclasses import replace

import numpy as np
import pytest
import yaml
from support.arms import ARMS, TICK, Arm, World, arm_named, control_loop, starter, true_robot
from support.robots import UR5
from support.scenarios import configured

from lqbr_control import ConfigError
from lqbr_control.cli.main import main
from lqbr_control.config.files import load_robot
from lqbr_control.config.schema import changed
from lqbr_control.drives import DRIVES
from lqbr_control.errors import ModelError
from lqbr_control.workflows.lockstep import Lockstep

SERVO_MODES = ["position", "velocity"]
PATH_TIME = 4.0  # s


def arm_with(mode):
    return arm_named(f"bundled-{mode}")


class LaggingJoints:
    """A rigid servo that shares no code with the product: a delay, and then a first-order lag."""

    def __init__(self, arm, lag=0.03, delay=0.008, settings=()):
        self.arm, self.loop = arm, control_loop(arm, settings)
        self.q, self.v, self.time = np.array(arm.pose, float), np.zeros(len(arm.pose)), 0.0
        still = self.q if arm.drive == "position" else self.v
        self.sent = deque([still] * (round(delay / TICK) + 1), round(delay / TICK) + 1)
        self.fraction, self.random = 1 - np.exp(-TICK / lag), np.random.default_rng(0)

    def move(self, command):
        self.sent.append(self.sent[-1] if command is None else command)
        if self.arm.drive == "position":
            self.v = self.fraction * (self.sent[0] - self.q) / TICK
        else:
            self.v = self.v + self.fraction * (self.sent[0] - self.v)
        self.q, self.time = self.q + TICK * self.v, self.time + TICK

    def run(self, seconds):
        positions = []
        for _ in range(round(seconds / TICK)):
            positions.append(self.q)
            reading = self.q + self.random.normal(0, 2e-5, len(self.q))
            self.move(getattr(self.loop.step(self.time, reading), self.arm.drive, None))
        return np.array(positions)


def path(arm, times):
    """Swings that reach 1 rad/s, and start and end at rest."""
    pace = np.resize([2.0, 2.4, 1.8, 2.2], len(arm.pose))
    ramp = np.clip(np.minimum(times, PATH_TIME - times), 0, 1)[:, None]
    return arm.pose + np.sin(np.outer(times, pace)) / pace * ramp**3 * (
        10 - 15 * ramp + 6 * ramp**2
    )


def follow_path(loop, arm):
    times = np.arange(0.02, PATH_TIME + 0.03, 0.02)
    before, now, after = (path(arm, times + shift) for shift in (-1e-4, 0, 1e-4))
    loop.follow(times, now, (after - before) / 2e-4, (after - 2 * now + before) / 1e-8)
    return path(arm, np.arange(0, PATH_TIME, TICK))


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("mode", SERVO_MODES)
def test_an_unstated_lag_is_learned_and_its_error_is_cut_fivefold(mode):
    arm = arm_with(mode)
    ours, plain = LaggingJoints(arm), LaggingJoints(arm_with("position"))
    ours.run(0.1)
    ours.loop.arm()
    ours.run(0.3)
    wanted = follow_path(ours.loop, arm)
    error = rms(ours.run(PATH_TIME) - wanted)

    followed = []
    for position in wanted:  # as a trajectory controller sends them
        followed.append(plain.q)
        plain.move(position)
    assert error < rms(followed - wanted) / 5
    assert not ours.loop.faults
    np.testing.assert_allclose(ours.loop.estimates["servo_lag"], 0.038, atol=0.004)


@pytest.mark.long
def test_so_it_is_on_a_servo_that_sags_under_the_arm_and_an_undeclared_load():
    arm = arm_with("position")
    truth = {"servo_lag": 0.03, "delay": 0.008, "payload_mass": 2.0}
    ours, plain = (World(arm, {"robot.adds_gravity": None}, **truth) for _ in range(2))
    ours.start(1.0)
    wanted = follow_path(ours.loop, arm)
    error = rms(ours.run(PATH_TIME).q[:-1] - wanted[1:])

    followed = []
    for position in wanted:
        followed.append(plain.q)
        plain.plant.command = position
        plain.plant.step()
    assert error < rms(followed - wanted) / 5
    assert not ours.faults


@pytest.mark.parametrize("mode", SERVO_MODES)
@pytest.mark.parametrize(("lag", "delay"), [(0.0005, 0.0), (0.12, 0.02)], ids=["quick", "slow"])
@pytest.mark.long
def test_a_servo_far_from_the_guess_is_moved_and_let_go_with_no_fault(mode, lag, delay):
    arm = arm_with(mode)
    joints = LaggingJoints(arm, lag, delay, {"goal.speed": 1.0})
    joints.run(0.1)
    joints.loop.arm()
    assert np.abs(joints.run(0.3) - arm.pose).max() < 2e-4
    joints.loop.go_to(np.add(arm.pose, 0.5))
    assert (joints.run(3.5) - arm.pose).max() < 0.52
    joints.loop.disarm()
    joints.run(3.0)
    assert (joints.loop.mode, joints.loop.faults) == ("disarmed", [])
    np.testing.assert_allclose(joints.q - arm.pose, 0.5, atol=1e-3)
    np.testing.assert_allclose(joints.v, 0, atol=1e-6)


# A soft position drive shows itself by its sag on arming, which a velocity drive does not.
@pytest.mark.parametrize(
    ("mode", "deflection"),
    [("position", 0.002), ("position", 0.12), ("velocity", 0.002), ("velocity", 0.05)],
)
@pytest.mark.long
def test_brisk_moves_raise_no_alarm_whatever_the_unstated_gain(mode, deflection):
    arm = arm_with(mode)
    gain = true_robot(arm)[1].capacity / deflection
    truth = {"servo_gain": gain, "servo_lag": 0.05, "payload_mass": 2.0, "extra_friction": 0.015}
    world = World(arm, {"goal.speed": 1.0, "robot.adds_gravity": None}, **truth)
    world.start(1.0)
    for goal in arm.pose + np.random.default_rng(1).uniform(-0.5, 0.5, (2, len(arm.pose))):
        world.loop.go_to(goal)
        world.run(2.5)
        assert np.abs(world.q - goal).max() < 0.005
    assert not world.faults


@pytest.mark.long
def test_a_velocity_drive_without_integral_action_still_carries_a_load_to_its_goal():
    arm = arm_with("velocity")
    loop = control_loop(arm, {"goal.speed": 0.5})
    plant = World(ARMS["bundled"], payload_mass=1.0).plant
    gain = 100 * np.diag(plant.robot.mass_matrix(arm.pose))
    goal = np.add(arm.pose, 0.3)
    for tick in range(5000):
        if tick == 100:
            loop.arm()
        if tick == 1500:
            loop.go_to(goal)
        if command := loop.step(plant.time, plant.position, plant.velocity):
            plant.command = gain * (command.velocity - plant.velocity)
        plant.step()
    assert not loop.faults
    np.testing.assert_allclose(plant.position, goal, atol=0.005)


@pytest.mark.parametrize("mode", SERVO_MODES)
@pytest.mark.long
def test_joint_states_that_come_late_in_a_fast_move_raise_no_alarm(mode):
    world = World(arm_with(mode), {"goal.speed": 1.0}, drop_rate=0.2)
    world.start(1.5)
    world.loop.go_to(goal := world.q + 0.7)
    for _ in range(10):
        world.run(0.15)
        for _ in range(25):
            world.loop.step(world.plant.time, None)
            world.plant.step()
    world.run(1.0)
    assert not world.faults
    np.testing.assert_allclose(world.q, goal, atol=0.003)


@pytest.mark.parametrize("mode", ["impedance", *SERVO_MODES])
def test_an_arm_that_another_has_moved_while_disarmed_is_armed_where_it_is(mode):
    first = World(arm_with(mode))
    first.start()
    first.loop.disarm()
    first.run(1.5)
    assert first.loop.mode == "disarmed"
    time, start = first.plant.time, first.q
    for fraction in np.linspace(0, 1, 1500):
        first.loop.step(time, start + 0.2 * fraction**2 * (3 - 2 * fraction))
        time += TICK
    moved = World(first.arm, loop=first.loop, start=start + 0.2)
    moved.plant.ticks = round(time / TICK)
    assert moved.start(1.0).travel < 0.003
    assert not moved.faults


def test_a_position_command_makes_up_for_lost_readings_within_the_speed_limit():
    joints = LaggingJoints(arm_with("position"), settings={"limits.velocity": 0.5})
    joints.run(0.1)
    joints.loop.arm()
    joints.loop.go_to(goal := joints.q + 0.3)
    joints.run(0.8)
    for _ in range(30):
        joints.move(joints.loop.step(joints.time, None).position)
    commands = [joints.sent[-1]]
    for _ in range(2000):
        joints.run(TICK)
        commands.append(joints.sent[-1])
    assert np.abs(np.diff(commands, axis=0)).max() < 1.06 * 0.5 * TICK
    np.testing.assert_allclose(joints.q, goal, atol=0.003)
    assert not joints.loop.faults


def test_a_gain_in_the_wrong_units_is_refused():
    with pytest.raises(ModelError, match="N m/rad"):
        control_loop(arm_with("position"), {"robot.servo_gain": 4000 * np.pi / 180})


@pytest.mark.long
@pytest.mark.parametrize("mode", SERVO_MODES)
def test_a_hobby_servo_with_a_coarse_encoder_raises_no_alarm(mode, third_party_robots):
    arm = Arm(third_party_robots / "so100.urdf", "gripper", (0, 1.2, -1.2, 0, 0), (), (0.028,) * 5)
    truth = {"servo_gain": 17, "servo_lag": 0.04, "resolution": np.pi / 2048, "friction": 0.08}
    config = changed(
        starter(replace(arm, drive=mode)),
        {"controller.rate": 50, "robot.rotor_inertia": 0.028, "simulation.start": arm.pose}
        | {f"simulation.{key}": value for key, value in truth.items()}
        | {"simulation.sends_velocity": False},
    )
    loop = Lockstep(load_robot(config), config, hardware=True)
    loop.run(0.2)
    loop.control.arm()
    for goal in arm.pose + np.random.default_rng(0).uniform(-0.3, 0.3, (6, 5)):
        loop.control.go_to(goal)
        assert not loop.run(4.0).faults
        np.testing.assert_allclose(loop.plant.position, goal, atol=0.01)


def test_an_impedance_command_that_stands_for_ever_stops_a_moving_arm_and_resists_a_push():
    arm = arm_with("impedance")
    push = true_robot(arm)[1].effort_limit / 20
    world = World(arm, {"goal.speed": 0.5}, push=push, push_times=[1.5, 1.6])
    world.start()
    world.loop.go_to(world.q + 0.5)
    world.run(0.85)
    start = world.q
    assert world.plant.velocity.min() > 0.4
    for _ in range(1500):
        world.plant.step()
    assert np.abs(world.plant.velocity).max() < 0.01
    assert np.abs(world.q - start).max() < 0.15


def test_an_impedance_drive_gets_the_policys_gains_within_their_limits():
    world = World(arm_with("impedance"))
    world.start()
    controller, nq = world.loop.controller, world.robot.nq
    gain = controller.structure.layout.view(controller.plan.blocks[0], "gain")
    command = world.loop.step(world.plant.time, world.q, world.plant.velocity)
    np.testing.assert_allclose(command.stiffness, -np.diag(gain[:, :nq]), rtol=0.02)
    np.testing.assert_allclose(command.damping, -np.diag(gain[:, nq:]), rtol=0.02)

    world.loop.set({"limits.stiffness": 5.0, "limits.damping": 0.5})
    world.loop.go_to(goal := world.q + 0.2)
    world.run(2.0)
    *_, stiffness, damping = world.robot.drive.split(world.plant.command)
    assert (stiffness.max(), damping.max()) == (5.0, 0.5)
    np.testing.assert_allclose(world.q, goal, atol=0.01)


@pytest.mark.long
@pytest.mark.parametrize("mode", DRIVES)
@pytest.mark.parametrize(
    "urdf", ["franka_fr3.urdf", "so100.urdf", UR5], ids=["fr3", "so100", "ur5"]
)
def test_real_arms_settle_in_every_mode(urdf, mode, third_party_robots, tmp_path, capsys):
    assert main(["init", str(third_party_robots / urdf), "--drive", mode]) == 0
    (config := tmp_path / "arm.yaml").write_text(capsys.readouterr().out)
    assert main(["simulate", str(config), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["settled"], result["faults"]) == (True, [])


@pytest.mark.parametrize("lag", [0.02, 0.005, 0.05])
def test_the_cart_pole_swings_up_on_a_velocity_driven_cart(lag):
    values = {"drive.mode": "velocity", "simulation.servo_lag": lag, "simulation.delay": 0.002}
    verdict = Lockstep(*configured("cartpole", values)).run()
    assert (verdict.settled, verdict.faults) == (True, [])


@pytest.mark.long
@pytest.mark.parametrize("mode", SERVO_MODES)
def test_identify_finds_a_servos_gain_lag_and_delay(mode, tmp_path, capsys):
    run, stated = tmp_path / "run.npz", f"--set=drive.mode={mode}"
    truth = "--set=simulation={servo_gain: 500, servo_lag: 0.04, delay: 0.008, duration: 4}"
    assert main(["simulate", "cartpole", stated, truth, "--record", str(run)]) == 0
    capsys.readouterr()
    unknown = "--set=uncertain.delay=[0, 0.03]"
    assert main(["identify", "cartpole", str(run), stated, unknown, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["settings"]
    assert found["robot.servo_gain"] == [pytest.approx(500, rel=0.1)]
    assert found["robot.servo_lag"] == [pytest.approx(0.04, abs=0.002)]
    assert found["robot.delay"] == pytest.approx(0.008, abs=0.002)


def ros2_control(*interfaces):
    commands = "".join(f'<command_interface name="{name}"/>' for name in interfaces)
    return f'<ros2_control name="r"><joint name="hinge">{commands}</joint></ros2_control>'


def transmission(kind):
    interface = f"<hardwareInterface>hardware_interface/{kind}JointInterface</hardwareInterface>"
    return f'<transmission name="t"><joint name="hinge">{interface}</joint></transmission>'


@pytest.mark.parametrize(
    ("tags", "options", "mode", "said"),
    [
        ("", [], "effort", "names no interface"),
        (ros2_control("position"), [], "position", "<ros2_control> offers position"),
        (ros2_control("velocity", "position", "effort"), [], "effort", "<ros2_control> offers"),
        (ros2_control("position", "velocity", "effort", "kp", "kd"), [], "impedance", "offers"),
        (ros2_control("position") + transmission("Effort"), [], "position", "<ros2_control>"),
        (transmission("Velocity"), [], "velocity", "<transmission> offers velocity"),
        (transmission("Position"), [], "position", "<transmission> offers position"),
        (ros2_control("position"), ["--drive", "velocity"], "velocity", "no velocity command"),
    ],
)
def test_init_takes_the_mode_from_the_urdf_and_says_so(
    tags, options, mode, said, tmp_path, capsys, caplog
):
    pendulum = configured("pendulum")[0].source
    (urdf := tmp_path / "robot.urdf").write_text(pendulum.replace("</robot>", f"{tags}</robot>"))
    assert main(["init", str(urdf), *options]) == 0
    text = capsys.readouterr().out
    assert yaml.safe_load(text)["/**"]["ros__parameters"]["drive"]["mode"] == mode
    assert said in caplog.text


def test_an_unknown_drive_is_refused_by_name():
    with pytest.raises(ConfigError, match="effort, impedance, position, velocity"):
        configured("pendulum", {"drive.mode": "torque"})
