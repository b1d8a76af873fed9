"""The topics between our nodes, their QoS, and the arrays that they carry."""

import struct
import zlib

import numpy as np
import pinocchio as pin
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Pose
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState

from lqbr_control.config.config import Config
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.servo import Reading

PLAN, REPORT, ESTIMATE = "lqbr/plan", "lqbr/report", "lqbr/estimate"
TAKEOVER, SETTINGS, FAULTS = "lqbr/takeover", "lqbr/settings", "controller/faults"
HEARTBEAT = "lqbr/heartbeat"

# A best-effort, volatile reader connects to any writer, and a reliable writer to any reader.
LATEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
RECENT = QoSProfile(depth=64, reliability=ReliabilityPolicy.BEST_EFFORT)
STATES = QoSProfile(
    depth=4, reliability=ReliabilityPolicy.BEST_EFFORT
)  # several drivers may share it
COMMANDS = QoSProfile(depth=1, reliability=ReliabilityPolicy.RELIABLE)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
HISTORY = QoSProfile(depth=20, durability=DurabilityPolicy.TRANSIENT_LOCAL)

# A Float64MultiArray in little-endian CDR: encapsulation, no dimensions, no offset, the length,
# padding. Sent raw, since rclpy converts arrays a number at a time.
_HEAD = struct.Struct("<4sIII4x")
_LITTLE_ENDIAN = b"\0\1\0\0"


def identity(robot: Robot, config: Config) -> str:
    """Ends the names of ESTIMATE, TAKEOVER and HEARTBEAT, so that only nodes that agree on the
    robot and its drive can hear each other. Another joint order, or gravity added twice, is a wrong
    torque.
    """
    drive = config.drive
    agreed = config.robot.adds_gravity, drive.state_topic, drive.output, drive.command_topic
    return f"_{zlib.crc32(repr((robot.fingerprint, agreed)).encode()):08x}"


def encode(numbers: np.ndarray) -> bytes:
    return _HEAD.pack(_LITTLE_ENDIAN, 0, 0, len(numbers)) + numbers.tobytes()


def decode(message: bytes) -> np.ndarray:
    """Empty, which no reader accepts, if it is not a flat array."""
    if len(message) >= _HEAD.size:
        encapsulation, dimensions, _, length = _HEAD.unpack_from(message)
        if encapsulation[1] == 1 and not dimensions and 8 * length <= len(message) - _HEAD.size:
            return np.frombuffer(message, "<f8", length, _HEAD.size)
    return np.zeros(0)


def seconds(stamp: Time) -> float:
    """Of a Time or a Duration."""
    return stamp.sec + 1e-9 * stamp.nanosec


def stamp_of(time: float) -> Time:
    sec, nanosec = divmod(round(time * 1e9), 10**9)
    return Time(sec=sec, nanosec=nanosec)


def reading(message: JointState, now: float) -> tuple[float, Reading]:
    """A message's time and content. One without a stamp is timed by its arrival."""
    return seconds(message.header.stamp) or now, (message.name, message.position, message.velocity)


def pose_of(position: np.ndarray, rotation: np.ndarray) -> Pose:
    pose = Pose()
    point, turn = pose.position, pose.orientation
    point.x, point.y, point.z = position.tolist()
    turn.x, turn.y, turn.z, turn.w = pin.Quaternion(rotation).coeffs().tolist()
    return pose
