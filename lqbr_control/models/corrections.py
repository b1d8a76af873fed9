"""What a URDF leaves out or gets wrong: a payload, links' masses, the actuators, and delay."""

import xml.etree.ElementTree as ET
from dataclasses import dataclass

import casadi as ca
import numpy as np
import pinocchio as pin

from lqbr_control.description.xml_tree import to_text
from lqbr_control.errors import ModelError
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.models.tree import Inertia, Tree

MAX_DELAY = 0.1  # s
MAX_SERVO_LAG = 0.2  # s
WEIGHTLESS = 1e-9  # kg: a lighter payload has no centre


@dataclass(frozen=True)
class Corrections:
    """How the real robot differs from its URDF.

    The names of the links are compiled into the kernels. The numbers are only the defaults of
    run-time parameters.
    """

    payload_frame: str = ""
    payload_mass: float = 0.0  # kg
    payload_centre: tuple[float, ...] = (0.0, 0.0, 0.0)  # m, in payload_frame
    links: tuple[str, ...] = ()
    link_mass: tuple[float, ...] = (1.0,)  # for each of `links`, a factor on the URDF's inertia
    actuator_gain: tuple[float, ...] = (1.0,)  # effort delivered over effort commanded
    delay: float = 0.0  # s
    # A servo's gain is kept as its inverse, which enters its equation linearly. What is not stated
    # is zero, since making up for too little of either asks the least of the motors.
    servo_compliance: tuple[float, ...] = (0.0,)  # rad/(N m)
    servo_lag: tuple[float, ...] = (0.0,)  # s

    def applied_to(self, tree: Tree, description: str, parameters: Inputs) -> Tree:
        """Add the masses to `parameters`, and return the tree that depends on them.

        The payload is a point mass. The parameter "payload_offset" [kg m] is its mass times its
        displacement from `payload_centre`. Unlike the centre itself, that enters the gravity torque
        linearly, and is defined when the mass is zero.
        """
        if self.links:
            scales = parameters.add("link_mass", np.resize(self.link_mass, len(self.links)))
            for index, link in enumerate(self.links):
                excess = _link_inertia(description, link).scaled(scales[index] - 1)
                tree = tree.carrying(link, excess)
        if not self.payload_frame:
            return tree
        mass = parameters.add("payload_mass", self.payload_mass)
        moment = mass * ca.DM(self.payload_centre) + parameters.add("payload_offset", np.zeros(3))
        rotational = -ca.skew(moment) @ ca.skew(moment) / ca.fmax(mass, WEIGHTLESS)
        return tree.carrying(self.payload_frame, Inertia(mass, moment, ca.densify(rotational)))


def _link_inertia(description: str, link: str) -> Inertia:
    """One link's inertia. The tree holds only the sums of links that are fixed together."""
    element = next(e for e in ET.fromstring(description).iter("link") if e.get("name") == link)
    alone = f'<robot name="link">{to_text(element)}</robot>'
    _world, inertia = pin.buildModelFromXML(alone, pin.JointModelFreeFlyer()).inertias
    if not inertia.mass > 0:
        raise ModelError(f"Link {link!r} has no mass to scale: take it out of robot.links.")
    return Inertia.of(inertia)
