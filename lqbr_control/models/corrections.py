"""What a URDF leaves out or gets wrong: a payload, links' masses, the actuators' gain, delay."""

import xml.etree.ElementTree as ET
from dataclasses import dataclass

import casadi as ca
import numpy as np
import pinocchio as pin

from lqbr_control.errors import ModelError
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.models.tree import Inertia, Tree

MAX_DELAY = 0.1  # s
WEIGHTLESS = 1e-9  # kg: a lighter payload has no centre


@dataclass(frozen=True)
class Corrections:
    """The names shape the kernels. The numbers are only the defaults of run-time parameters."""

    payload_frame: str = ""
    payload_mass: float = 0.0
    payload_centre: tuple[float, ...] = (0.0, 0.0, 0.0)
    links: tuple[str, ...] = ()
    link_mass: tuple[float, ...] = (1.0,)  # over the URDF's
    actuator_gain: tuple[float, ...] = (1.0,)
    delay: float = 0.0

    def applied_to(self, tree: Tree, description: str, parameters: Inputs) -> Tree:
        """Add the masses to `parameters`, and return the tree that depends on them.

        The payload is a point. Its "payload_offset" is its mass times its distance from
        `payload_centre`: the weight is linear in that, and it is defined without a payload too.
        """
        if self.links:
            scales = parameters.add("link_mass", np.resize(self.link_mass, len(self.links)))
            for index, link in enumerate(self.links):
                tree = tree.carrying(link, _inertia(description, link).scaled(scales[index] - 1))
        if not self.payload_frame:
            return tree
        mass = parameters.add("payload_mass", self.payload_mass)
        moment = mass * ca.DM(self.payload_centre) + parameters.add("payload_offset", np.zeros(3))
        rotational = -ca.skew(moment) @ ca.skew(moment) / ca.fmax(mass, WEIGHTLESS)
        return tree.carrying(self.payload_frame, Inertia(mass, moment, ca.densify(rotational)))


def _inertia(description: str, link: str) -> Inertia:
    """One link's own; the tree holds only the sums of links that are fixed together."""
    element = next(e for e in ET.fromstring(description).iter("link") if e.get("name") == link)
    alone = pin.buildModelFromXML(
        f'<robot name="link">{ET.tostring(element, encoding="unicode")}</robot>',
        pin.JointModelFreeFlyer(),
    )
    if not alone.inertias[1].mass > 0:
        raise ModelError(f"Link {link!r} has no mass to scale: take it out of robot.links.")
    return Inertia.of(alone.inertias[1])
