"""The low-pass filters through which the monitor sees its signals."""

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import low_pass

MAX_BANDWIDTH = 80.0  # rad/s, of each of the second-order filter's poles
# Noise of s in the positions makes noise of about s bandwidth^2 in the filtered acceleration. For
# coarse encoders, the bandwidth is lowered to keep that below this.
MAX_ACCELERATION_NOISE = 0.64  # rad/s^2


class MonitorFilters:
    """Named filters of per-joint signals. They are reset for a joint that is not `watched`."""

    def __init__(self, kernel: Recurrence, dt: ca.SX, watched: ca.SX, speedup: float = 1) -> None:
        self.kernel, self.dt, self.watched = kernel, dt, watched
        noise = ca.mmax(kernel.inputs["position_noise"])
        self.bandwidth = speedup * ca.fmin(MAX_BANDWIDTH, ca.sqrt(MAX_ACCELERATION_NOISE / noise))
        # How far the second-order filter has risen since its reset, from 0 to 1.
        self.step_response = self.second_order("step_response", ca.SX.ones(watched.numel()))

    def first_order(self, name: str, value: ca.SX, bandwidth: float | ca.SX) -> ca.SX:
        filtered = low_pass(self.kernel.state(name, value.numel()), value, bandwidth, self.dt)
        return self.kernel.advance(name, ca.if_else(self.watched, filtered, 0))

    def second_order(self, name: str, value: ca.SX) -> ca.SX:
        after_one_pole = self.first_order(f"early_{name}", value, self.bandwidth)
        return self.first_order(name, after_one_pole, self.bandwidth)

    def late_and_early(self, name: str) -> tuple[ca.SX, ca.SX]:
        """A signal after both poles of `second_order`, and after the first alone.

        The second lags less, so their difference shows which way the signal is changing. Each is
        divided by its own step response, so that the filter's rise from zero is no such change.
        """
        values = self.kernel.next_states
        late = values[name] / ca.fmax(values["step_response"], 1e-12)
        early = values[f"early_{name}"] / ca.fmax(values["early_step_response"], 1e-12)
        return late, early
