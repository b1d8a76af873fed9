"""The frames whose poses the robot controls, each with its goal and its weights."""

from dataclasses import dataclass

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.setting import Numbers


@dataclass(frozen=True)
class Task:
    """A link whose pose error is a term of the cost, and which may have a goal pose."""

    name: str  # "goal" for goal.frame, and else "tasks.NAME"
    frame: str
    position: Numbers  # x, y, z in the root link [m], or empty
    orientation: Numbers  # a quaternion x, y, z, w, or empty if any orientation will do
    position_weight: float  # 1/m^2
    orientation_weight: float  # 1/rad^2

    @property
    def has_goal(self) -> bool:
        return bool(self.position or self.orientation)


def tasks_of(config: Config) -> list[Task]:
    """Return the task of `goal.frame`, if that is set, and then those of the `tasks` section."""
    goal, cost = config.goal, config.cost
    tasks = []
    if goal.frame or goal.frame_position or goal.frame_orientation:
        tasks.append(
            Task(
                name="goal",
                frame=goal_frame(config),
                position=goal.frame_position,
                orientation=goal.frame_orientation,
                position_weight=cost.frame_position,
                orientation_weight=cost.frame_orientation,
            )
        )
    for group in config.tasks:
        tasks.append(
            Task(
                name=f"tasks.{group.name}",
                frame=group.frame,
                position=group.position,
                orientation=group.orientation,
                position_weight=group.position_weight,
                orientation_weight=group.orientation_weight,
            )
        )
    return tasks


def goal_frame(config: Config) -> str:
    """Return the link for a pose goal that names none."""
    if not config.goal.frame:
        raise ConfigError("A frame goal needs goal.frame: name the link that is to reach it.")
    return config.goal.frame
