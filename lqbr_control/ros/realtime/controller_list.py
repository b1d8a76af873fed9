"""What a controller manager's list of controllers means for our commands. No rclpy here."""

from collections.abc import Collection, Iterable
from typing import Any

from lqbr_control.config.sections.drive import DriveSettings
from lqbr_control.messages.command_routes import Route


class ControllerList:
    """One answer of `list_controllers`, whose entries are ControllerState messages."""

    def __init__(self, drive: DriveSettings, routes: list[Route], listed: Iterable[Any]) -> None:
        self._drive = drive
        self._listed = {controller.name: controller for controller in listed}
        self._joints = {joint for route in routes for joint in route.joints}
        # The manager knows a controller without its namespace.
        self.forward = {
            route.controller.rpartition("/")[2]: route for route in routes if route.controller
        }

    def state(self, name: str) -> str:
        return self._listed[name].state if name in self._listed else "not loaded"

    def not_active(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.state(name) != "active"]

    def others_commanding(self, names: Collection[str]) -> list[str]:
        """The controllers, apart from these, that command one of our joints in any way."""
        return [
            name
            for name, controller in self._listed.items()
            if name not in names
            and any(
                claim.rpartition("/")[0] in self._joints for claim in controller.claimed_interfaces
            )
        ]

    def why_silenced(self) -> str | None:
        """Why our commands do not act now."""
        if stopped := self.not_active(self.forward):
            return f"{stopped[0]} was deactivated, so commands reach nothing"
        if not self.forward and self.state(self._drive.stop_controller) == "active":
            return f"{self._drive.stop_controller} has the robot, so commands reach nothing"
        return None

    def blocker(self) -> str | None:
        """Why no switch could make our commands act as they are meant, or stop the robot later."""
        drive = self._drive
        for name in filter(None, [*self.forward, drive.stop_controller]):
            if self.state(name) not in ("active", "inactive"):
                return (
                    f"{name} is {self.state(name)} in {drive.controller_manager}: "
                    "spawn it, with --inactive."
                )
        # An array says nothing of its meaning, and an effort taken for a position throws the arm.
        for name, route in self.forward.items():
            if (theirs := list(self._listed[name].required_command_interfaces)) != route.claims:
                return (
                    f"{name} commands {theirs}, but drive.mode {drive.mode} sends it "
                    f"{route.claims}: correct drive.mode or drive.forward_controller, or that "
                    "controller's interfaces."
                )
        if not self.forward and (reason := self.why_silenced()):
            return f"{reason}: deactivate it, or name the drive.forward_controller to switch to."
        return None

    def misrouted(self, name: str, readers: Collection[str]) -> str | None:
        """What is wrong, if these are the nodes that read the forward controller `name`'s topic."""
        strangers = sorted(self._listed.keys() & set(readers) - {name})
        if readers and not strangers:
            return None
        return (
            f"The commands for {name} go to {self.forward[name].topic}, which is read by "
            f"{' and '.join(strangers) or 'no node'}: correct drive.command_topic."
        )
