"""The nodes run on UDP alone, and without Fast DDS's type lookup, whose thread can crash them."""

import os
import re
import subprocess
from pathlib import Path
from unittest import mock

import pytest
from support.scenarios import configured

from lqbr_control.config.files import dump_config
from lqbr_control.errors import ConfigError
from lqbr_control.ros.common import dds
from lqbr_control.ros.launching import supervisor
from lqbr_control.ros.launching.processes import processes


def test_a_node_on_localhost_has_no_shared_memory_multicast_or_type_lookup(tmp_path):
    config, path = configured("pendulum", {})[1], tmp_path / "robot.yaml"
    path.write_text(dump_config(config))
    watchdog = next(p for p in processes(config, str(path)) if p.name == "watchdog")
    child = supervisor.spawn(watchdog, supervisor.private_environment(), stderr=subprocess.PIPE)
    try:
        assert any("Starting." in line for line in child.stderr)
        folder = Path(f"/proc/{child.pid}")
        threads = [name.read_text() for name in folder.glob("task/*/comm")]
        groups, mapped = ((folder / name).read_text() for name in ("net/igmp", "maps"))
    finally:
        supervisor.end([child])
    assert any(name.startswith("dds.udp") for name in threads)
    assert not any(name.startswith("dds.tls") for name in threads)
    assert not re.search("/dev/shm/fast(dds|rtps)_", mapped)
    assert "0100FFEF" not in groups  # 239.255.0.1


@pytest.mark.parametrize("variable", [*dds.PROFILE_VARIABLES, None])
def test_the_users_own_profile_is_kept(variable, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if variable is None:
        Path(dds.LOCAL_PROFILE).touch()
    given = {dds.RANGE: "LOCALHOST"} | ({variable: "mine.xml"} if variable else {})
    with mock.patch.dict(os.environ, given):
        before = dict(os.environ)
        with dds.our_profile():
            assert os.environ == before


def test_discovery_keeps_to_the_range_and_the_peers_that_the_user_set():
    local = {dds.RANGE: "LOCALHOST", dds.PEERS: "127.0.0.2;127.0.0.3"}
    assert dds.local_peers(local) == ["127.0.0.1", "127.0.0.2", "127.0.0.3"]
    assert dds.local_peers(local | {"ROS_LOCALHOST_ONLY": "1"}) == ["127.0.0.1"]
    assert dds.local_peers({}) is dds.local_peers({dds.RANGE: "OFF"}) is None
    unknown = mock.patch("socket.gethostbyname", side_effect=OSError)
    with unknown, pytest.raises(ConfigError, match="has no address"):
        dds.local_peers(local)


@pytest.mark.parametrize(
    "confined", [{dds.RANGE: "LOCALHOST"}, {dds.RANGE: "OFF"}, {dds.LOCALHOST_ONLY: "1"}]
)
def test_a_range_that_zenoh_ignores_stops_a_simulation_and_warns_on_hardware(confined, caplog):
    dds.check_confinement(dds.FAST_DDS, confined, simulated=True)
    dds.check_confinement(dds.ZENOH, {dds.RANGE: "SUBNET"}, simulated=True)  # ROS's own default
    assert not caplog.text
    with pytest.raises(ConfigError, match="RMW_IMPLEMENTATION=rmw_fastrtps_cpp"):
        dds.check_confinement(dds.ZENOH, confined, simulated=True)
    dds.check_confinement(dds.ZENOH, confined, simulated=False)
    assert "connect their routers" in caplog.text
