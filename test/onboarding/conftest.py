import json
from typing import NamedTuple

import pytest

from lqbr_control.cli.main import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def lqbr(capsys, tmp_path, monkeypatch):
    """Runs the command in a scratch folder. A traceback fails the test as the exception it is."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture
def initialized(lqbr, tmp_path):
    """From a URDF's text or path, the file that `lqbr init` prints."""

    def run(urdf, *arguments):
        if isinstance(urdf, str):
            (tmp_path / "robot.urdf").write_text(urdf, "utf-8")
            urdf = "robot.urdf"
        result = lqbr("init", urdf, *arguments)
        assert result.code == 0, result.err
        (tmp_path / "robot.yaml").write_text(result.out, "utf-8")
        return tmp_path / "robot.yaml"

    return run
