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
from lqbr_control.messages.reading import JointReading
from lqbr_control.models.robot import Robot

PLAN = "lqbr/plan"
REPORT = "lqbr/report"
ESTIMATE = "lqbr/estimate"
TAKEOVER = "lqbr/takeover"
HEARTBEAT = "lqbr/heartbeat"
SETTINGS = "lqbr/settings"
FAULTS = "controller/faults"

# A best-effort, volatile reader connects to any writer, and a reliable writer to any reader.
LATEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
RECENT = QoSProfile(depth=64, reliability=ReliabilityPolicy.BEST_EFFORT)
# Several drivers may publish on one state topic, so its queue holds more than one message.
STATES = QoSProfile(depth=4, reliability=ReliabilityPolicy.BEST_EFFORT)
COMMANDS = QoSProfile(depth=1, reliability=ReliabilityPolicy.RELIABLE)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
HISTORY = QoSProfile(depth=20, durability=DurabilityPolicy.TRANSIENT_LOCAL)

# Arrays are sent as raw bytes, since rclpy converts them a number at a time. This is the header of
# a Float64MultiArray in CDR: the encoding, the count of dimensions, the data offset and the length.
_HEADER = struct.Struct("<xB2xIII4x")
_LITTLE_ENDIAN = 1


def identity(robot: Robot, config: Config) -> str:
    """Return the suffix of the topics ESTIMATE, TAKEOVER and HEARTBEAT.

    Only nodes that agree on the robot and its drive can then hear each other. Another joint order,
    or gravity added twice, would be a wrong torque.
    """
    drive = config.drive
    agreed = config.robot.adds_gravity, drive.state_topic, drive.output, drive.command_topic
    return f"_{zlib.crc32(repr((robot.fingerprint, drive.mode, agreed)).encode()):08x}"


def encode(numbers: np.ndarray) -> bytes:
    """Serialize a vector as a Float64MultiArray."""
    return _HEADER.pack(_LITTLE_ENDIAN, 0, 0, len(numbers)) + numbers.tobytes()


def decode(message: bytes) -> np.ndarray:
    """Return a Float64MultiArray's numbers. If it is not flat, return none, which no node takes."""
    if len(message) >= _HEADER.size:
        encoding, dimensions, _, length = _HEADER.unpack_from(message)
        is_complete = 8 * length <= len(message) - _HEADER.size
        if encoding == _LITTLE_ENDIAN and not dimensions and is_complete:
            return np.frombuffer(message, "<f8", length, _HEADER.size)
    return np.zeros(0)


def seconds(stamp: Time) -> float:
    """Convert a Time or a Duration."""
    return stamp.sec + 1e-9 * stamp.nanosec


def stamp_of(time: float) -> Time:
    sec, nanosec = divmod(round(time * 1e9), 10**9)
    return Time(sec=sec, nanosec=nanosec)


def reading(message: JointState, now: float) -> tuple[float, JointReading]:
    """Return a message's time and content. One without a stamp is timed by its arrival."""
    time = seconds(message.header.stamp) or now
    return time, JointReading(message.name, message.position, message.velocity)


def pose_of(position: np.ndarray, rotation: np.ndarray) -> Pose:
    pose = Pose()
    point, orientation = pose.position, pose.orientation
    point.x, point.y, point.z = position.tolist()
    orientation.x, orientation.y, orientation.z, orientation.w = (
        pin.Quaternion(rotation).coeffs().tolist()
    )
    return pose
