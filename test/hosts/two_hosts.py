"""Two network namespaces that are joined to each other and to nothing else. It needs root."""

import contextlib
import ctypes
import fcntl
import os
import secrets
import struct
import subprocess
import sys
from pathlib import Path

from lqbr_control.ros.launching import supervisor
from lqbr_control.ros.launching.processes import Process

ROBOT, WORKSTATION = "10.77.0.1", "10.77.0.2"
CLONE_NEWNET, TUNSETIFF, TUN_WITHOUT_HEADER = 0x40000000, 0x400454CA, 0x1001
# As the manual says. By default, the remains of lost plans block all others for 30 s.
REASSEMBLY = {"ipfrag_time": 1, "ipfrag_high_thresh": 2**25}
LIBC = ctypes.CDLL(None, use_errno=True)


def _checked(result):
    if result:
        raise OSError(ctypes.get_errno(), "Cannot change the network namespace")


def _new_host(stack, address):
    """Move this thread to a new namespace. Return that, and the far end of its one link."""
    _checked(LIBC.unshare(CLONE_NEWNET))
    namespace, device = os.open("/proc/thread-self/ns/net", 0), os.open("/dev/net/tun", os.O_RDWR)
    stack.callback(os.close, namespace)
    stack.callback(os.close, device)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"wire", TUN_WITHOUT_HEADER))
    commands = f"link set lo up\naddress add {address}/30 dev wire\nlink set wire up\n"
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
    for name, value in REASSEMBLY.items():  # each namespace has its own
        Path("/proc/sys/net/ipv4", name).write_text(str(value))
    return namespace, device


@contextlib.contextmanager
def two_hosts(folder, delay, loss):
    """Be the robot's computer. Yield a prefix for the workstation's commands, and the link."""
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(open("/proc/thread-self/ns/net"))
        stack.callback(lambda: _checked(LIBC.setns(home.fileno(), CLONE_NEWNET)))
        workstation, far = _new_host(stack, WORKSTATION)
        _, near = _new_host(stack, ROBOT)
        script = Path(__file__).with_name("bad_link.py")
        command = [str(word) for word in (sys.executable, script, near, far, delay, loss)]
        link = supervisor.spawn(Process("link", command), dict(os.environ), pass_fds=[near, far])
        stack.callback(supervisor.end, [link])
        # With the same shared memory and machine id, DDS would bypass the network.
        (folder / "machine-id").write_text(secrets.token_hex(16))
        apart = "mount -t tmpfs tmpfs /dev/shm && { [ ! -f /etc/machine-id ] || "
        apart += 'mount --bind "$0" /etc/machine-id; } && exec "$@"'
        enter = ["nsenter", f"--net=/proc/{os.getpid()}/fd/{workstation}", "unshare", "--mount"]
        yield [*enter, "sh", "-c", apart, str(folder / "machine-id")], link
