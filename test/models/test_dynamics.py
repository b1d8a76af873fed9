import casadi as ca
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support.robots import PANDA, PANDA_JOINTS, UR5, XARM7, Oracle, random_urdf

from lqbr_control.errors import ModelError
from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.kernels.products import unrolled
from lqbr_control.models.common_frame import CommonFrame
from lqbr_control.models.robot import Robot


def assert_close(actual, expected, tolerance=1e-9):
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def assert_matches_pinocchio(text, robot, rng, locked_positions=None):
    oracle, d = Oracle(text, robot, locked_positions), robot.dynamics
    jacobian = d.linearized(ca.vertcat(d.x, d.u), unrolled)[1]
    jacobian = CompiledFunction("Jacobian", [d.q, d.v, d.u, d.parameters.symbol], [jacobian])
    for speed in (2.0, 1.0, 0.01, 0.0):  # friction is steepest at rest
        q, v = rng.uniform(-7, 7, robot.nq), speed * rng.normal(size=robot.nq)
        u = rng.normal(size=robot.nu)
        a, derivatives = oracle.acceleration(q, v, u)
        assert_close(robot.acceleration(q, v, u), a)
        assert_close(jacobian(q, v, u, d.parameters.values())[0], derivatives)
    for frame in list(robot.tree.frames)[-3:]:
        position, rotation = robot.frame_pose(frame, q)
        np.testing.assert_allclose(position, oracle.pose(frame, q).translation, atol=1e-9)
        np.testing.assert_allclose(rotation, oracle.pose(frame, q).rotation, atol=1e-9)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 7, 10, 24])
def test_random_trees_match_pinocchio(size):
    rng = np.random.default_rng(size)
    text = random_urdf(rng, size)
    names = [f"joint{i + 1}" for i in rng.permutation(size)]
    joints, locked = names[size // 4 :], {name: rng.uniform(-1, 1) for name in names[: size // 4]}
    robot = Robot.from_description(
        text,
        joints,
        joints[::-2],
        locked_positions=locked,
        gravity=rng.normal(size=3) * 5,
        rotor_inertia=rng.uniform(0, 0.1, len(joints)),
    )
    assert robot.joint_names == joints
    assert_matches_pinocchio(text, robot, rng, locked)


@pytest.mark.parametrize("size", [3, 8])
def test_both_routes_to_the_mass_matrix_agree(size):
    rng = np.random.default_rng(size)
    tree, q = Robot.from_description(random_urdf(rng, size)).tree, ca.SX(rng.normal(size=size))
    expected = ca.evalf(tree.mass_matrix(q)).full()
    assert_close(ca.evalf(CommonFrame(tree, q).mass_matrix()).full(), expected, 1e-13)


@pytest.mark.parametrize(("path", "joints"), [(PANDA, PANDA_JOINTS), (UR5, None), (XARM7, None)])
def test_real_arms_match_pinocchio(path, joints):
    robot = Robot.from_urdf(path, joints)
    assert_matches_pinocchio(path.read_text(), robot, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("file", "joints"),
    [("kuka_iiwa14.urdf", None), ("franka_fr3.urdf", [f"fr3_joint{i}" for i in range(1, 8)])],
)
def test_third_party_arms_match_pinocchio(third_party_robots, file, joints):
    path = third_party_robots / file
    assert_matches_pinocchio(
        path.read_text(), Robot.from_urdf(path, joints), np.random.default_rng(0)
    )


def stepper(plant):
    inputs = [plant.x, plant.u, plant.parameters.symbol]
    return ca.Function("step", inputs, [plant.next_state, plant.jacobian()])


@pytest.mark.parametrize(("integrator", "order"), [("semi_implicit_euler", 1), ("rk4", 4)])
def test_integrators_have_their_order_and_exact_jacobians(integrator, order):
    rng = np.random.default_rng(3)
    text = random_urdf(rng, 3)
    robot = Robot.from_description(text, friction_velocity=1.0)
    oracle, plant = Oracle(text, robot), robot.plant(0.01, integrator)
    step, x, u = stepper(plant), rng.normal(size=6), rng.normal(size=3)

    def rate(_, x):
        return np.append(x[3:], oracle.acceleration(x[:3], x[3:], u)[0])

    def error(dt):
        exact = solve_ivp(rate, (0, dt), x, rtol=1e-13, atol=1e-14, method="DOP853").y[:, -1]
        return np.linalg.norm(step(x, u, plant.parameters.values(dt=dt))[0].full().ravel() - exact)

    assert np.log2(error(0.004) / error(0.002)) == pytest.approx(order + 1, abs=0.2)
    whole = ca.jacobian(plant.next_state, ca.vertcat(plant.x, plant.u))
    whole = ca.Function("whole", [plant.x, plant.u, plant.parameters.symbol], [whole])
    point = x, u, plant.parameters.values()
    assert_close(step(*point)[1].full(), whole(*point).full())


def test_stiff_damping_decays_at_ten_milliseconds_and_rk4_refuses_it():
    robot = Robot.from_urdf(XARM7, gravity=[0, 0, 0])
    plant = robot.plant(0.01)
    step, x = stepper(plant), np.append(np.full(7, 0.3), np.ones(7))
    for _ in range(200):
        x = step(x, np.zeros(7), plant.parameters.values())[0].full().ravel()
    assert np.abs(x[7:]).max() < 1e-3
    with pytest.raises(ModelError, match=r"RK4 diverges .* 'joint7'.* semi_implicit_euler"):
        robot.plant(0.01, "rk4")
