"""A robot's equations of motion, with what may be uncertain left as run-time parameters.

    (M(q) + diag(rotor_inertia)) a + c(q, v) + g(q) + D(v) v = S (actuator_gain u) + disturbance

The positions q, velocities v and accelerations a have shape (nq,), and the commands u have shape
(nu,). Both sides are in N m or N. S, of shape (nq, nu), selects the actuated joints. The drag

    D(v) = diag(damping + friction / sqrt(v^2 + friction_velocity^2))

is viscous damping plus smoothed Coulomb friction, written as a damping that depends on the speed.
"""

from collections.abc import Callable
from functools import partial

import casadi as ca
import numpy as np

from lqbr_control.errors import ModelError
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.kernels.ports import lanes
from lqbr_control.kernels.products import Multiply
from lqbr_control.models import integrators
from lqbr_control.models.common_frame import CommonFrame
from lqbr_control.models.custom_jacobian import CustomJacobian, Subexpression
from lqbr_control.models.mechanism import Mechanism
from lqbr_control.models.plant import Plant, difference
from lqbr_control.models.stop_gradient import StopGradient

# Above this mean depth [bodies], the mass matrix takes fewer operations in a common frame.
DEEP_TREE = 4

Acceleration = Callable[[ca.SX, ca.SX, ca.SX, ca.SX], ca.SX]  # (q, v, u, dt) -> a


class Dynamics:
    """The equations of motion of one robot, as CasADi expressions.

    Each expression depends on `parameters.symbol`, the masses, friction and other numbers that may
    change while the robot runs. `with_parameters` puts values in their place.
    """

    def __init__(self, robot: Mechanism) -> None:
        corrections = robot.corrections
        self.robot = robot
        self.q = ca.SX.sym("q", robot.nq)
        self.v = ca.SX.sym("v", robot.nq)
        self.x = ca.vertcat(self.q, self.v)
        self.u = ca.SX.sym("u", robot.nu)
        self.selection = ca.sparsify(ca.DM(np.eye(robot.nq)[:, robot.actuated]))  # S
        # Recordings and plans hold this vector, so its order must not change.
        self.parameters = Inputs()
        self.parameters.add("damping", robot.damping)
        self.parameters.add("friction", robot.friction)
        self.parameters.add("actuator_gain", np.resize(corrections.actuator_gain, robot.nu))
        self.parameters.add("disturbance", np.zeros(robot.nq))
        # The equations leave the delay to the estimator. It is here so that plans carry it.
        self.parameters.add("loop_delay", corrections.delay)
        self.tree = corrections.applied_to(robot.tree, robot.description, self.parameters)
        self.parameters.add("rotor_inertia", robot.rotor_inertia)
        if robot.has_servo:  # `ServoDrive` has the equation that these belong to.
            self.parameters.add("servo_lag", np.resize(corrections.servo_lag, robot.nu))
            compliance = np.resize(corrections.servo_compliance, robot.nu)
            self.parameters.add("servo_compliance", compliance)

    def with_parameters(self, expression: ca.SX, values: ca.SX | np.ndarray | None = None) -> ca.SX:
        """`expression` for one vector of `parameters`; by default, the configured one."""
        if values is None:
            values = self.parameters.values()
        return ca.substitute(expression, self.parameters.symbol, ca.SX(values))

    def with_disturbance(self, parameters: ca.SX, disturbance: ca.SX) -> ca.SX:
        """A copy of a vector of `parameters`, with its disturbance replaced."""
        span = self.parameters.span("disturbance")
        result = ca.SX(parameters)
        result[span.start : span.stop] = disturbance
        return result

    def gravity_torque(self, q: ca.SX) -> ca.SX:
        """g(q), shape (nq,), with the payload and the links' masses of the run-time parameters."""
        rest = ca.SX.zeros(self.robot.nq)
        return self.tree.inverse_dynamics(q, rest, rest, self.robot.gravity)

    def urdf_gravity_torque(self, q: ca.SX, with_payload: bool = False) -> ca.SX:
        """g(q), shape (nq,), of the links as the URDF has them, and perhaps the stated payload."""
        corrections = self.robot.corrections
        values = self.parameters.values()
        if corrections.links:
            self.parameters.assign(values, link_mass=1.0)
        if corrections.payload_frame and not with_payload:
            self.parameters.assign(values, payload_mass=0.0)
        return self.with_parameters(self.gravity_torque(q), values)

    def drive_gravity(self, q: ca.SX, with_payload: bool) -> ca.SX:
        """What a drive that compensates gravity adds to each command, shape (nu,).

        Such a drive knows only the URDF's links, whatever has been learned or stated since.
        """
        return self.selection.T @ self.urdf_gravity_torque(q, with_payload)

    def holding_effort(self, q: ca.SX) -> ca.SX:
        """The commands that hold the robot still, S' (g(q) - disturbance) / actuator_gain."""
        return self._commands(self.gravity_torque(q) - self.parameters["disturbance"])

    def state_error(self, reference: ca.SX) -> ca.SX:
        """x - reference, the short way round for continuous joints."""
        return difference(self.x, reference, self.robot.state_wraps)

    def mass_matrix(self, q: ca.SX) -> ca.SX:
        """M(q) + diag(rotor_inertia), shape (nq, nq)."""
        if self.tree.mean_depth > DEEP_TREE:
            links = CommonFrame(self.tree, q).mass_matrix()
        else:
            links = self.tree.mass_matrix(q)
        return links + ca.diag(self.parameters["rotor_inertia"])

    def drag(self, v: ca.SX) -> ca.SX:
        """The diagonal of D(v), shape (nq,)."""
        speed = ca.sqrt(v**2 + self.robot.friction_velocity**2)
        return self.parameters["damping"] + self.parameters["friction"] / speed

    def implicit_mass(self, q: ca.SX, v: ca.SX, dt: ca.SX) -> ca.SX:
        """M + dt D, the effort per unit of mean acceleration over a step of `dt`."""
        return self.mass_matrix(q) + ca.diag(dt * self.drag(v))

    def load(self, q: ca.SX, v: ca.SX, a: ca.SX) -> ca.SX:
        """The effort that this motion needs at every joint, less the disturbance: shape (nq,)."""
        links = self.tree.inverse_dynamics(q, v, a, self.robot.gravity)
        rotors = self.parameters["rotor_inertia"] * a
        return links + rotors + self.drag(v) * v - self.parameters["disturbance"]

    def inverse_dynamics(self, q: ca.SX, v: ca.SX, a: ca.SX) -> ca.SX:
        """The commands that supply the load of the actuated joints, shape (nu,)."""
        return self._commands(self.load(q, v, a))

    def applied_effort(self, u: ca.SX) -> ca.SX:
        """S (actuator_gain u), the effort that the commands put on every joint: shape (nq,)."""
        return self.selection @ (self.parameters["actuator_gain"] * u)

    def acceleration(
        self, q: ca.SX, v: ca.SX, u: ca.SX, dt: ca.SX = 0, stop_gradient: StopGradient | None = None
    ) -> ca.SX:
        """The mean acceleration over `dt`: (M + dt D) a = applied_effort(u) - load(q, v, 0).

        The drag acts on the velocity at the step's end, because real arms' damping is too stiff for
        an explicit step of 10 ms. dt = 0 gives the instantaneous acceleration.

        With `stop_gradient`, the result is written as one Newton step from a solution that is held
        constant. Its value and first derivatives are the same, but reverse mode then does not
        differentiate M or its factors.
        """
        applied = self.applied_effort(u)
        pivots, upper, order = ca.ldl(self.implicit_mass(q, v, dt), True)
        bias = self.load(q, v, ca.SX.zeros(self.robot.nq))
        a = ca.ldl_solve(ca.densify(applied - bias), pivots, upper, order)
        if stop_gradient is None:
            return a
        a, pivots, upper = stop_gradient(a), stop_gradient(pivots), stop_gradient(upper)
        residual = applied - self.load(q, v, a) - dt * self.drag(v) * a
        return a + ca.ldl_solve(ca.densify(residual), pivots, upper, order)

    def linearized(self, point: ca.SX, multiply: Multiply, dt: ca.SX = 0) -> tuple[ca.SX, ca.SX]:
        """The acceleration at point = (q, v, u), and its Jacobian, of shape (nq, 2 nq + nu).

        The acceleration solves r = load(q, v, a) + dt D a - applied_effort(u) = 0, so by the
        implicit function theorem da/d(q, v, u) = -inv(M + dt D) dr/d(q, v, u).
        """
        nq = self.robot.nq
        q, v, u = point[:nq], point[nq : 2 * nq], point[2 * nq :]
        a = self.acceleration(q, v, u, dt)
        dr_dq, dr_dv = CommonFrame(self.tree, q).inverse_dynamics_jacobians(
            v, a, self.robot.gravity
        )
        fixed_a = ca.SX.sym("a", nq)
        drag_jacobian = ca.jacobian(self.drag(self.v) * (self.v + dt * fixed_a), self.v)
        dr_dv += ca.substitute([drag_jacobian], [self.v, fixed_a], [v, a])[0]
        inverse_mass = _symmetric_inverse(self.implicit_mass(q, v, dt))
        da_dx = -multiply(lanes(inverse_mass), ca.horzcat(dr_dq, dr_dv))
        da_du = inverse_mass @ self.selection @ ca.diag(self.parameters["actuator_gain"])
        return a, ca.horzcat(da_dx, da_du)

    def plant(self, dt: float, integrator: integrators.Integrator) -> Plant:
        """The discrete-time plant, with a step of `dt` [s] as its parameter "dt"."""
        robot = self.robot
        parameters = self.parameters.copy()
        step = parameters.add("dt", dt)
        if integrator == "semi_implicit_euler":
            integrate = self._semi_implicit_euler
            state_map = integrators.semi_implicit_state_map(robot.nq, step)
        elif integrator == "rk4":
            self.check_explicit_step(dt)
            integrate = self._rk4
            state_map = ca.SX.eye(2 * robot.nq)
        else:
            raise ModelError(
                f"No integrator is named {integrator!r}: use semi_implicit_euler or rk4."
            )

        accelerations: list[Subexpression] = []

        def acceleration_symbol(q: ca.SX, v: ca.SX, u: ca.SX, dt: ca.SX) -> ca.SX:
            symbol = ca.SX.sym("acceleration", robot.nq)
            rule = partial(self.linearized, dt=dt)
            accelerations.append(Subexpression(symbol, ca.vertcat(q, v, u), rule))
            return symbol

        step_of_symbols = integrate(acceleration_symbol, step)
        stop_gradient = StopGradient()
        position_names = [f"{name}.position" for name in robot.joint_names]
        velocity_names = [f"{name}.velocity" for name in robot.joint_names]
        return Plant(
            x=self.x,
            u=self.u,
            parameters=parameters,
            reduced_step=integrate(self.acceleration, step),
            state_map=state_map,
            jacobian_rule=CustomJacobian(step_of_symbols, tuple(accelerations)),
            adjoint_step=integrate(partial(self.acceleration, stop_gradient=stop_gradient), step),
            stop_gradient=stop_gradient,
            state_names=(*position_names, *velocity_names),
            input_names=tuple(robot.actuated_names),
            wraps=robot.state_wraps,
            input_limit=robot.effort_limit,
        )

    def check_explicit_step(self, dt: float) -> None:
        """Refuse a step at which RK4 would amplify the motion that drag damps."""
        robot = self.robot
        drag_at_rest = robot.damping + robot.friction / robot.friction_velocity
        mass = ca.evalf(self.with_parameters(self.mass_matrix(ca.SX(robot.home)))).full()
        decay_rates = np.linalg.solve(mass, np.diag(drag_at_rest))
        fastest = np.abs(np.linalg.eigvals(decay_rates)).max()
        if dt * fastest > integrators.RK4_STABILITY:
            joint = robot.joint_names[np.argmax(np.diag(decay_rates))]
            raise ModelError(
                f"RK4 diverges on the damping and friction of joint {joint!r} at a step of {dt:g} "
                "s: use semi_implicit_euler, or a step under "
                f"{integrators.RK4_STABILITY / fastest:.2g} s."
            )

    def _commands(self, effort: ca.SX) -> ca.SX:
        return self.selection.T @ effort / self.parameters["actuator_gain"]

    def _semi_implicit_euler(self, acceleration: Acceleration, dt: ca.SX) -> ca.SX:
        a = acceleration(self.q, self.v, self.u, dt)
        return integrators.semi_implicit_reduced_step(self.q, self.v, a, dt)

    def _rk4(self, acceleration: Acceleration, dt: ca.SX) -> ca.SX:
        def derivative(x: ca.SX) -> ca.SX:
            q, v = ca.vertsplit(x, self.robot.nq)
            return ca.vertcat(v, acceleration(q, v, self.u, 0))

        return integrators.rk4(derivative, self.x, dt)


def _symmetric_inverse(matrix: ca.SX) -> ca.SX:
    """Only the lower triangle is kept and mirrored, so the upper one is never computed."""
    identity = ca.densify(ca.SX.eye(matrix.size1()))
    inverse = ca.ldl_solve(identity, *ca.ldl(matrix, True))
    return ca.tril2symm(ca.sparsify(ca.tril(inverse)))
