"""A sweep of every joint out and back, and how closely a running system follows it."""

import numpy as np
from builtin_interfaces.msg import Duration
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

SIZE, DURATION = 0.4, 4.0  # rad, s


def offset(time):
    return SIZE * np.sin(np.pi * np.clip(time / DURATION, 0, 1)) ** 4


def sweep(names, start):
    message = JointTrajectory(joint_names=list(names))
    for time in np.linspace(0, DURATION, 17)[1:]:
        angle = np.pi * time / DURATION
        speed = round(4 * SIZE * np.pi / DURATION * np.sin(angle) ** 3 * np.cos(angle), 9)
        point = JointTrajectoryPoint(
            positions=(start + offset(time)).tolist(), velocities=[float(speed)] * len(names)
        )
        point.time_from_start = Duration(sec=int(time), nanosec=round(time % 1 * 1e9))
        message.points.append(point)
    return message


def begin_sweep(system):
    start = system.position
    system.send("policy_server/joint_trajectory", sweep(system.robot.joint_names, start))
    system.wait(lambda: (system.position - start).min() > 0.05 * SIZE)
    return start


def sweep_error(system):
    """The RMS error [rad]. A sweep starts on arrival, so that time is fitted."""
    sent = system.time
    start = begin_sweep(system)
    moving = system.time
    system.run(DURATION)
    states = [state for state in system.states if state[0] >= sent]
    times, moved = np.array([s[0] for s in states]), np.array([s[1] for s in states]) - start

    def error(began):
        during = (began <= times) & (times <= began + DURATION)
        return np.sqrt(np.mean((moved[during] - offset(times[during] - began)[:, None]) ** 2))

    return min(map(error, np.arange(sent, moving, 0.002)))
