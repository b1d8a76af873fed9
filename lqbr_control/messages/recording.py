"""Recordings of runs and faults: .npz files that hold their own robot and configuration."""

import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lqbr_control.config import schema
from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.messages.report import Mode, Report
from lqbr_control.models.robot import Robot
from lqbr_control.writing import whole_file

FORMAT, VERSION = "lqbr_control recording", 2
MAX_BYTES = 2_000_000_000  # unpacked


@dataclass(frozen=True, eq=False)
class Recording:
    config: Config
    description: str  # the URDF
    faults: list[str]
    # Arrays of one row a sample, time first. "reports" holds the controller's, and is always there.
    tracks: dict[str, np.ndarray]

    def robot(self) -> Robot:
        return self.config.robot.build(self.description)

    def save(self, path: str | Path) -> None:
        header = {
            "format": FORMAT,
            "version": VERSION,
            "settings": schema.non_default(self.config),
            "description": self.description,
            "faults": self.faults,
        }
        try:
            with whole_file(path) as file:
                np.savez(file, header=json.dumps(header), **self.tracks)  # type: ignore[arg-type]
        except OSError as error:
            raise ConfigError(f"Cannot write the recording {path}: {error.strerror}.") from None

    @classmethod
    def load(cls, path: str | Path) -> "Recording":
        try:
            with zipfile.ZipFile(path) as packed:
                if sum(entry.file_size for entry in packed.infolist()) > MAX_BYTES:
                    raise ValueError(f"it unpacks to over {MAX_BYTES // 10**9} GB")
            with np.load(path, allow_pickle=False) as archive:
                header = json.loads(archive["header"].item())
                if header["format"] != FORMAT or header["version"] not in (1, VERSION):
                    raise ValueError(f"it is a {header['format']} of version {header['version']}")
                tracks = {name: archive[name] for name in archive.files if name != "header"}
            config = schema.changed(Config(), header["settings"])
            recording = cls(config, header["description"], header["faults"], tracks)
            if header["version"] == 1:
                recording._upgrade_from_1()
            recording._check()
        except (
            OSError,
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
            MemoryError,
            EOFError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise ConfigError(
                f"{path} is not a recording that this release reads: {error}."
            ) from None
        return recording

    def _upgrade_from_1(self) -> None:
        """Version 2 added what the monitor finds to the reports, and the rotors to the plans."""
        robot, reports = self.robot(), self.tracks["reports"]
        layout = Report(robot)
        old, columns = layout.columns["residual"].stop, layout.columns
        if reports.ndim == 2 and reports.shape[1] == old:
            self.tracks["reports"] = reports = np.pad(
                reports, ((0, 0), (0, len(layout.numbers) - old))
            )
            reports[:, columns["adds_gravity"]] = bool(self.config.robot.adds_gravity)
            reports[:, columns["driven"]] = reports[:, columns["mode"]] != Mode.DISARMED
        if (plans := self.tracks.get("plans")) is not None:
            self.tracks["plans"] = np.hstack([plans, np.tile(robot.rotor_inertia, (len(plans), 1))])

    def _check(self) -> None:
        if not all(isinstance(text, str) for text in [self.description, *self.faults]):
            raise ValueError("its header is damaged")
        for name, rows in self.tracks.items():
            if rows.ndim != 2 or rows.dtype != float or not np.isfinite(rows[:, :1]).all():
                raise ValueError(f"its {name} are not rows of a time and numbers")
        reports = self.tracks["reports"]
        if reports.shape[1] != len(Report(self.robot()).numbers):
            raise ValueError("its reports do not fit its robot")
        if not np.isin(reports[:, 1], list(Mode)).all():
            raise ValueError("its reports hold an unknown mode")
