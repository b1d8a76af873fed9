"""The nodes run without Fast DDS's type lookup, whose thread can crash them."""

import subprocess
from pathlib import Path

import pytest
from support.scenarios import configured

from lqbr_control.config.files import dump_config
from lqbr_control.ros import dds, supervisor
from lqbr_control.ros.processes import processes


def test_a_node_started_with_no_profile_has_no_type_lookup_thread(tmp_path):
    config, path = configured("pendulum", {})[1], tmp_path / "robot.yaml"
    path.write_text(dump_config(config))
    environment = supervisor.private_environment()
    del environment[dds.PROFILE_VARIABLES[0]]
    watchdog = next(p for p in processes(config, str(path)) if p.name == "watchdog")
    child = supervisor.spawn(watchdog, environment, stderr=subprocess.PIPE)
    try:
        assert any("Starting." in line for line in child.stderr)
        threads = [name.read_text() for name in Path(f"/proc/{child.pid}/task").glob("*/comm")]
    finally:
        supervisor.end([child])
    assert any(name.startswith("dds.") for name in threads)
    assert not any(name.startswith("dds.tls") for name in threads)


@pytest.mark.parametrize("variable", dds.PROFILE_VARIABLES)
def test_the_users_own_profile_is_kept(variable, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert dds.default_profile({})
    assert not dds.default_profile({variable: "mine.xml"})
    Path(dds.LOCAL_PROFILE).touch()
    assert not dds.default_profile({})
