"""A robot's equations of motion, with what may be uncertain left as run-time parameters.

    (M(q) + rotor) a + c(q, v) + g(q) + D(v) v = S gain u + disturbance

S picks the actuated joints. D(v) = damping + friction / sqrt(v^2 + friction_velocity^2) is the
secant slope of viscous and smooth Coulomb friction.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np

from lqbr_control.errors import ModelError
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.kernels.ports import lanes
from lqbr_control.kernels.products import Multiply
from lqbr_control.models import integrators
from lqbr_control.models.common_frame import CommonFrame
from lqbr_control.models.custom_jacobian import CustomJacobian, Part
from lqbr_control.models.plant import Plant, difference
from lqbr_control.models.stop_gradient import StopGradient

if TYPE_CHECKING:
    from lqbr_control.models.robot import Robot

DEEP = 4  # bodies; in a shallower tree, carrying wrenches up from link to link takes less work


class Dynamics:
    def __init__(self, robot: "Robot") -> None:
        self.robot, corrections = robot, robot.corrections
        self.q, self.v = ca.SX.sym("q", robot.nq), ca.SX.sym("v", robot.nq)
        self.x, self.u = ca.vertcat(self.q, self.v), ca.SX.sym("u", robot.nu)
        self.parameters = Inputs()
        self.parameters.add("damping", robot.damping)
        self.parameters.add("friction", robot.friction)
        self.parameters.add("actuator_gain", np.resize(corrections.actuator_gain, robot.nu))
        self.parameters.add("disturbance", np.zeros(robot.nq))
        # The equations leave this to the estimator; it is here so that plans carry it.
        self.parameters.add("loop_delay", corrections.delay)
        self.tree = corrections.applied_to(robot.tree, robot.description, self.parameters)
        self.parameters.add("rotor_inertia", robot.rotor_inertia)
        self.selection = ca.sparsify(ca.DM(np.eye(robot.nq)[:, robot.actuated]))

    def gravity(self, q: ca.SX, **changes: float) -> ca.SX:
        """g(q) at every joint, for the configured model with these parameters changed."""
        rest, known = ca.SX.zeros(self.robot.nq), list(self.parameters)
        model = self.parameters.values(**{n: value for n, value in changes.items() if n in known})
        effort = self.tree.inverse_dynamics(q, rest, rest, self.robot.gravity)
        return ca.substitute(effort, self.parameters.symbol, ca.SX(model))

    def drive_gravity(self, q: ca.SX, with_payload: bool) -> ca.SX:
        """What a drive that compensates gravity adds to each command, shape (nu,).

        It believes in the URDF's links, whatever has been learned or stated since.
        """
        without = {} if with_payload else {"payload_mass": 0.0}
        return self.selection.T @ self.gravity(q, link_mass=1.0, **without)

    def state_error(self, reference: ca.SX) -> ca.SX:
        """x - reference, the short way round for continuous joints."""
        return difference(self.x, reference, self.robot.state_wraps)

    def mass_matrix(self, q: ca.SX) -> ca.SX:
        deep = self.tree.mean_depth > DEEP
        rigid = CommonFrame(self.tree, q).mass_matrix() if deep else self.tree.mass_matrix(q)
        return rigid + ca.diag(self.parameters["rotor_inertia"])

    def drag(self, v: ca.SX) -> ca.SX:
        """The diagonal of D(v)."""
        speed = ca.sqrt(v**2 + self.robot.friction_velocity**2)
        return self.parameters["damping"] + self.parameters["friction"] / speed

    def implicit_mass(self, q: ca.SX, v: ca.SX, dt: ca.SX) -> ca.SX:
        """M + dt D: effort per mean acceleration over `dt`."""
        return self.mass_matrix(q) + ca.diag(dt * self.drag(v))

    def with_disturbance(self, parameters: ca.SX, disturbance: ca.SX) -> ca.SX:
        """`parameters`, with this in place of their own disturbance."""
        span, result = self.parameters.span("disturbance"), ca.SX(parameters)
        result[span.start : span.stop] = disturbance
        return result

    def load(self, q: ca.SX, v: ca.SX, a: ca.SX) -> ca.SX:
        """The effort that this motion needs at every joint, shape (nq,)."""
        rigid = self.tree.inverse_dynamics(q, v, a, self.robot.gravity)
        rotors = self.parameters["rotor_inertia"] * a
        return rigid + rotors + self.drag(v) * v - self.parameters["disturbance"]

    def inverse_dynamics(self, q: ca.SX, v: ca.SX, a: ca.SX) -> ca.SX:
        """The commands that supply the actuated joints' share of the load, shape (nu,)."""
        return self.selection.T @ self.load(q, v, a) / self.parameters["actuator_gain"]

    def acceleration(
        self, q: ca.SX, v: ca.SX, u: ca.SX, dt: ca.SX = 0, stop_gradient: StopGradient | None = None
    ) -> ca.SX:
        """The mean acceleration over `dt`, with drag taken at the final velocity.

        Real arms' damping is too stiff for an explicit step of 10 ms; dt = 0 gives the
        instantaneous value. With `stop_gradient`, the result is one Newton step from an answer
        that is held constant, whose adjoint spares differentiating M and its factors.
        """
        applied = self.selection @ (self.parameters["actuator_gain"] * u)
        pivots, upper, order = ca.ldl(self.implicit_mass(q, v, dt), True)
        at_rest = self.load(q, v, ca.SX.zeros(self.robot.nq))
        a = ca.ldl_solve(ca.densify(applied - at_rest), pivots, upper, order)
        if stop_gradient is None:
            return a
        a, pivots, upper = stop_gradient(a), stop_gradient(pivots), stop_gradient(upper)
        residual = applied - self.load(q, v, a) - dt * self.drag(v) * a
        return a + ca.ldl_solve(ca.densify(residual), pivots, upper, order)

    def linearized(self, point: ca.SX, dt: ca.SX, times: Multiply) -> tuple[ca.SX, ca.SX]:
        """The acceleration at (q, v, u), and its Jacobian: -inv(M) times the residual's."""
        n = self.robot.nq
        q, v, u = point[:n], point[n : 2 * n], point[2 * n :]
        a, held = self.acceleration(q, v, u, dt), ca.SX.sym("a", n)
        by_q, by_v = CommonFrame(self.tree, q).slopes(v, a, self.robot.gravity)
        drag = ca.jacobian(self.drag(self.v) * (self.v + dt * held), self.v)
        by_v += ca.substitute([drag], [self.v, held], [v, a])[0]
        factors = ca.ldl(self.implicit_mass(q, v, dt), True)
        inverse = ca.tril2symm(
            ca.sparsify(ca.tril(ca.ldl_solve(ca.densify(ca.SX.eye(n)), *factors)))
        )
        by_u = inverse @ self.selection @ ca.diag(self.parameters["actuator_gain"])
        return a, ca.horzcat(-times(lanes(inverse), ca.horzcat(by_q, by_v)), by_u)

    def plant(self, dt: float, integrator: integrators.Integrator) -> Plant:
        robot, parameters, stop_gradient, parts = (
            self.robot,
            self.parameters.copy(),
            StopGradient(),
            [],
        )
        step = parameters.add("dt", dt)

        def outlined(q: ca.SX, v: ca.SX, u: ca.SX, dt: ca.SX) -> ca.SX:
            def rule(point: ca.SX, times: Multiply) -> tuple[ca.SX, ca.SX]:
                return self.linearized(point, dt, times)

            parts.append(Part(ca.SX.sym("acceleration", robot.nq), ca.vertcat(q, v, u), rule))
            return parts[-1].symbol

        def euler(acceleration: Callable[..., ca.SX]) -> ca.SX:
            return ca.vertcat(self.q, self.v + step * acceleration(self.q, self.v, self.u, step))

        def rk4(acceleration: Callable[..., ca.SX]) -> ca.SX:
            def rate(x: ca.SX) -> ca.SX:
                q, v = x[: robot.nq], x[robot.nq :]
                return ca.vertcat(v, acceleration(q, v, self.u, 0))

            return integrators.rk4(rate, self.x, step)

        if integrator == "semi_implicit_euler":
            reduced_step, state_map = euler, integrators.semi_implicit_state_map(robot.nq, step)
        elif integrator == "rk4":
            self.check_explicit_step(dt)
            reduced_step, state_map = rk4, ca.SX.eye(2 * robot.nq)
        else:
            raise ModelError(
                f"No integrator is named {integrator!r}: use semi_implicit_euler or rk4."
            )
        names = robot.joint_names
        return Plant(
            x=self.x,
            u=self.u,
            parameters=parameters,
            reduced_step=reduced_step(self.acceleration),
            state_map=state_map,
            jacobian_rule=CustomJacobian(reduced_step(outlined), tuple(parts)),
            adjoint_step=reduced_step(partial(self.acceleration, stop_gradient=stop_gradient)),
            stop_gradient=stop_gradient,
            state_names=(*(f"{n}.position" for n in names), *(f"{n}.velocity" for n in names)),
            input_names=tuple(robot.actuated_names),
            wraps=robot.state_wraps,
            input_limit=robot.effort_limit,
        )

    def check_explicit_step(self, dt: float) -> None:
        """Refuse a step at which RK4 would amplify the motion that drag damps."""
        robot = self.robot
        drag = robot.damping + robot.friction / robot.friction_velocity
        rates = np.linalg.solve(robot.mass_matrix(robot.home), np.diag(drag))
        fastest = np.abs(np.linalg.eigvals(rates)).max()
        if dt * fastest > integrators.RK4_STABILITY:
            raise ModelError(
                f"RK4 diverges on the damping and friction of joint "
                f"{robot.joint_names[np.argmax(np.diag(rates))]!r} at a step of {dt:g} s: use "
                f"semi_implicit_euler, or a step under {integrators.RK4_STABILITY / fastest:.2g} s."
            )
