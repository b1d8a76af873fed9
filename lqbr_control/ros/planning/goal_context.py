"""What the goal topics and the trajectory action both need from the policy server."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from lqbr_control.errors import LqbrError
from lqbr_control.job import Job, Result
from lqbr_control.mpc.planner import Planner
from lqbr_control.reference.motion import Motion
from lqbr_control.reference.trajectory import Trajectory
from lqbr_control.ros.common.node import LqbrNode


@dataclass(frozen=True)
class GoalContext:
    """The node that receives goals, the planner that takes them, and the queue between the two."""

    node: LqbrNode
    planner: Planner
    run_job: Callable[[Job], Awaitable]  # queues a job, which then runs between plans

    @property
    def root_link(self) -> str:
        """The link in whose frame poses are given."""
        return next(iter(self.node.robot.tree.frames))

    def run(self, job: Job[Result]) -> Awaitable[Result]:
        """Run a goal's job. It is refused if the controller is armed anew in the meantime."""
        return self.run_job(self.planner.within_one_arming(job))

    def splice(self, trajectory: Trajectory, stamp: float) -> Motion:
        """Join a trajectory to the present motion at its stamp [s], or at once if that is zero.

        The stamp is on this host's clock, whereas the planner keeps the time of the joint states.
        """
        if not stamp:
            return self.planner.splice(trajectory, None)
        now = self.node.get_clock().now().nanoseconds * 1e-9
        return self.planner.splice(trajectory, self.planner.time + stamp - now)

    def log_refusal(self, error: LqbrError) -> None:
        self.node.get_logger().error(f"Goal refused: {error}")
