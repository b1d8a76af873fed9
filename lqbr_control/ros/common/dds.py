"""The middleware's discovery, and the Fast DDS profile that we use unless the user has one.

The profile has two changes from the stock one, which it can talk to:

- UDP alone. A process that is killed can leave a shared-memory port locked, and then its peers,
  the driver among them, stall for up to seconds.
- No type lookup, in whose thread Fast DDS 3.2 can crash while a process joins or leaves. ROS
  matches types by name, so it is not needed.
"""

import contextlib
import logging
import os
import socket
import tempfile
import xml.etree.ElementTree as ET
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from lqbr_control.errors import ConfigError

# From ROS 2 Kilted on, Fast DDS reads the first variable and warns of the second.
PROFILE_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"
OLD_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
PROFILE_VARIABLES = (PROFILE_VARIABLE, OLD_PROFILE_VARIABLE)
KILTED = 9  # the major version of its rclpy
LOCAL_PROFILE = "DEFAULT_FASTDDS_PROFILES.xml"  # read from the working directory
RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
PEERS = "ROS_STATIC_PEERS"
LOCALHOST_ONLY = "ROS_LOCALHOST_ONLY"  # the older way to set a range of LOCALHOST
PROCESSES_PER_HOST = 32  # that discovery without multicast finds, as in rmw_fastrtps
RECEIVE_BUFFER = 4_000_000  # bytes, for long trajectories; the system may grant less
MIDDLEWARE = "RMW_IMPLEMENTATION"
FAST_DDS, CYCLONE_DDS, ZENOH = "rmw_fastrtps_cpp", "rmw_cyclonedds_cpp", "rmw_zenoh_cpp"

log = logging.getLogger(__name__)


def check_confinement(middleware: str, environment: Mapping[str, str], simulated: bool) -> None:
    """Say if discovery is to be confined in a way that the middleware ignores.

    That is an error for a simulation, which may count on it to stay away from a real robot.
    """
    confined = environment.get(RANGE) in ("LOCALHOST", "OFF")
    if middleware != ZENOH or not (confined or environment.get(LOCALHOST_ONLY) == "1"):
        return
    cause = (
        f"{ZENOH} ignores {RANGE}, {LOCALHOST_ONLY} and {PEERS}: "
        "it reaches whatever its router is connected to."
    )
    if simulated:
        raise ConfigError(
            f"{cause} Set {MIDDLEWARE}={FAST_DDS} to keep the simulation on this computer, or "
            "unset those variables."
        )
    log.warning("%s For two hosts, connect their routers.", cause)


@contextlib.contextmanager
def our_profile() -> Iterator[None]:
    """Call rclpy.init() and make the first node within this. Fast DDS reads the profile then."""
    from rclpy.utilities import get_rmw_implementation_identifier

    user_has_profile = any(map(os.environ.get, PROFILE_VARIABLES)) or Path(LOCAL_PROFILE).exists()
    if user_has_profile or "fastrtps" not in get_rmw_implementation_identifier():
        yield
        return
    peers = local_peers(os.environ)
    before = dict(os.environ)
    rclpy_major = int(version("rclpy").split(".")[0])
    with tempfile.NamedTemporaryFile(suffix=".xml", buffering=0) as file:
        file.write(profile(peers))
        os.environ[PROFILE_VARIABLE if rclpy_major >= KILTED else OLD_PROFILE_VARIABLE] = file.name
        # For a range of LOCALHOST, rmw_fastrtps would add shared memory to any profile. So the
        # profile itself keeps to that range, and rmw_fastrtps is told to leave discovery alone.
        if peers is not None:
            os.environ[RANGE] = "SYSTEM_DEFAULT"
            for name in (PEERS, LOCALHOST_ONLY):
                os.environ.pop(name, None)
        try:
            yield
        finally:  # No child process may inherit that range without the profile.
            for name in (*PROFILE_VARIABLES, RANGE, PEERS, LOCALHOST_ONLY):
                if name in before:
                    os.environ[name] = before[name]
                else:
                    os.environ.pop(name, None)


def local_peers(environment: Mapping[str, str]) -> list[str] | None:
    """Return the addresses that discovery is confined to, or None if it is not confined."""
    if environment.get(LOCALHOST_ONLY) == "1":
        return ["127.0.0.1"]
    if environment.get(RANGE) != "LOCALHOST":
        return None
    peers = ["127.0.0.1"]
    for name in filter(None, environment.get(PEERS, "").split(";")):
        try:
            peers.append(socket.gethostbyname(name.strip()))
        except OSError:
            raise ConfigError(
                f"{PEERS} names {name!r}, which has no address: correct it."
            ) from None
    return peers


def profile(peers: Sequence[str] | None) -> bytes:
    """Return the profile as XML. With `peers`, a node announces itself to those addresses alone."""
    root = ET.Element("dds", xmlns="http://www.eprosima.com")
    profiles = _add(root, "profiles")
    transport = _add(profiles, "transport_descriptors/transport_descriptor")
    _add(transport, "transport_id", "udp")
    _add(transport, "type", "UDPv4")
    _add(transport, "receiveBufferSize", RECEIVE_BUFFER)
    _add(transport, "maxInitialPeersRange", PROCESSES_PER_HOST)
    participant = _add(profiles, "participant")
    participant.attrib.update(profile_name="lqbr_control", is_default_profile="true")
    rtps = _add(participant, "rtps")
    _add(rtps, "userTransports/transport_id", "udp")
    _add(rtps, "useBuiltinTransports", "false")
    if peers is not None:
        builtin = _add(rtps, "builtin")
        _add(builtin, "metatrafficUnicastLocatorList/locator")  # This turns multicast off.
        initial = _add(builtin, "initialPeersList")
        for address in peers:
            _add(initial, "locator/udpv4/address", address)
    lookup = _add(rtps, "propertiesPolicy/properties/property")
    _add(lookup, "name", "fastdds.type_propagation")
    _add(lookup, "value", "registration_only")
    return ET.tostring(root)


def _add(parent: ET.Element, path: str, text: object = None) -> ET.Element:
    for tag in path.split("/"):
        parent = ET.SubElement(parent, tag)
    parent.text = None if text is None else str(text)
    return parent
