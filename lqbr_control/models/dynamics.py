"""A robot's equations of motion, with what may be uncertain left as run-time parameters.

    (M(q) + rotor) a + c(q, v) + g(q) + D(v) v = S gain u + disturbance

S picks the actuated joints. D(v) = damping + friction / sqrt(v^2 + friction_velocity^2) is the
secant slope of viscous and smooth Coulomb friction.
"""

from typing import TYPE_CHECKING

import casadi as ca
import numpy as np

from lqbr_control.errors import ModelError
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.models import integrators
from lqbr_control.models.frozen import Frozen
from lqbr_control.models.plant import Plant, difference

if TYPE_CHECKING:
    from lqbr_control.models.robot import Robot


class Dynamics:
    def __init__(self, robot: "Robot") -> None:
        self.robot, loading = robot, robot.loading
        self.q, self.v = ca.SX.sym("q", robot.nq), ca.SX.sym("v", robot.nq)
        self.x, self.u = ca.vertcat(self.q, self.v), ca.SX.sym("u", robot.nu)
        self.parameters = Inputs()
        self.parameters.add("damping", robot.damping)
        self.parameters.add("friction", robot.friction)
        self.parameters.add("actuator_gain", np.resize(loading.actuator_gain, robot.nu))
        self.parameters.add("disturbance", np.zeros(robot.nq))
        # The equations leave this to the estimator; it is here so that plans carry it.
        self.parameters.add("loop_delay", loading.delay)
        self.tree = loading.applied_to(robot.tree, robot.description, self.parameters)
        self.selection = ca.sparsify(ca.DM(np.eye(robot.nq)[:, robot.actuated]))

    def described(self) -> np.ndarray:
        """The parameters of the bare URDF, which is the robot that a drive compensates."""
        bare = {"actuator_gain": 1.0, "link_mass": 1.0, "payload_mass": 0.0}
        return self.parameters.values(**{n: bare[n] for n in self.parameters if n in bare})

    def state_error(self, reference: ca.SX) -> ca.SX:
        """x - reference, the short way round for continuous joints."""
        return difference(self.x, reference, self.robot.state_wraps)

    def mass_matrix(self, q: ca.SX) -> ca.SX:
        return self.tree.mass_matrix(q) + ca.diag(ca.SX(self.robot.rotor_inertia))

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
        rotors = ca.SX(self.robot.rotor_inertia) * a
        return rigid + rotors + self.drag(v) * v - self.parameters["disturbance"]

    def inverse_dynamics(self, q: ca.SX, v: ca.SX, a: ca.SX) -> ca.SX:
        """The commands that supply the actuated joints' share of the load, shape (nu,)."""
        return self.selection.T @ self.load(q, v, a) / self.parameters["actuator_gain"]

    def acceleration(
        self, q: ca.SX, v: ca.SX, u: ca.SX, dt: ca.SX = 0, frozen: Frozen | None = None
    ) -> ca.SX:
        """The mean acceleration over `dt`, with drag taken at the final velocity.

        Real arms' damping is too stiff for an explicit step of 10 ms; dt = 0 gives the
        instantaneous value. With `frozen`, the result is one Newton step from the frozen answer,
        whose derivative, -inv(M) d(residual), spares differentiating M and its factors.
        """
        applied = self.selection @ (self.parameters["actuator_gain"] * u)
        pivots, upper, order = ca.ldl(self.implicit_mass(q, v, dt), True)
        at_rest = self.load(q, v, ca.SX.zeros(self.robot.nq))
        a = ca.ldl_solve(ca.densify(applied - at_rest), pivots, upper, order)
        if frozen is None:
            return a
        a, pivots, upper = frozen(a), frozen(pivots), frozen(upper)
        residual = applied - self.load(q, v, a) - dt * self.drag(v) * a
        return a + ca.ldl_solve(ca.densify(residual), pivots, upper, order)

    def plant(self, dt: float, integrator: integrators.Integrator) -> Plant:
        robot, parameters, frozen = self.robot, self.parameters.copy(), Frozen()
        step = parameters.add("dt", dt)

        def euler(frozen: Frozen | None) -> ca.SX:
            a = self.acceleration(self.q, self.v, self.u, step, frozen)
            return ca.vertcat(self.q, self.v + step * a)

        def rk4(frozen: Frozen | None) -> ca.SX:
            def rate(x: ca.SX) -> ca.SX:
                q, v = x[: robot.nq], x[robot.nq :]
                return ca.vertcat(v, self.acceleration(q, v, self.u, frozen=frozen))

            return integrators.rk4(rate, self.x, step)

        if integrator == "semi_implicit_euler":
            core, lift = euler, integrators.semi_implicit_lift(robot.nq, step)
        elif integrator == "rk4":
            self.check_explicit_step(dt)
            core, lift = rk4, ca.SX.eye(2 * robot.nq)
        else:
            raise ModelError(
                f"No integrator is named {integrator!r}: use semi_implicit_euler or rk4."
            )
        names = robot.joint_names
        return Plant(
            x=self.x,
            u=self.u,
            parameters=parameters,
            core=core(None),
            lift=lift,
            tangent=core(frozen),
            frozen=frozen,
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
