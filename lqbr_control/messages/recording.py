"""Recordings of runs and faults: .npz files that hold their own robot and configuration.

The entry "header" is JSON. Every other entry is a track, stored as a structured array, so that
`np.load(path)["reports"]["position"]` has shape (samples, nq). Fields are found by name. A new
field therefore needs no new format: older files load with its default, and older readers skip it.
"""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lqbr_control.config import schema
from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.messages.recording_format_1 import format_1_layouts, read_format_1
from lqbr_control.messages.report import Mode
from lqbr_control.messages.tracks import Track, track_layouts
from lqbr_control.models.robot import Robot
from lqbr_control.writing import whole_file

FORMAT = "lqbr_control recording"
VERSION = 2
MAX_BYTES = 2_000_000_000  # when unpacked
# What reading a damaged file, or a file of another kind, can raise.
UNREADABLE = (
    OSError,
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    MemoryError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True, eq=False)
class Recording:
    """A run, or the seconds before a fault, with all that is needed to interpret it."""

    config: Config
    description: str  # the URDF
    faults: list[str]
    tracks: dict[str, Track]  # "reports", and any others of `track_layouts`

    def robot(self) -> Robot:
        return self.config.build_robot(self.description)

    def save(self, path: str | Path) -> None:
        header = {
            "format": FORMAT,
            "version": VERSION,
            "settings": schema.non_default(self.config),
            "description": self.description,
            "faults": self.faults,
        }
        entries: dict[str, Any] = {"header": json.dumps(header)}
        for name, track in self.tracks.items():
            entries[name] = track.records()
        try:
            with whole_file(path) as file:
                np.savez(file, **entries)
        except OSError as error:
            raise ConfigError(f"Cannot write the recording {path}: {error.strerror}.") from None

    @classmethod
    def load(cls, path: str | Path) -> "Recording":
        """Read a file of any format so far. Its tracks come back in the present layouts."""
        try:
            header, arrays = _read_archive(path)
            config = schema.changed(Config(), header["settings"])
            robot = config.build_robot(header["description"])
            if header["version"] == 1:
                stored = read_format_1(arrays, robot, config)
            else:
                stored = {name: _fields_of(name, array) for name, array in arrays.items()}
            return cls(config, header["description"], header["faults"], _tracks(stored, robot))
        except UNREADABLE as error:
            cause = str(error).removesuffix(".")
            raise ConfigError(
                f"{path} is not a recording that this release reads: {cause}."
            ) from None


def _read_archive(path: str | Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header, and the other entries by name."""
    if Path(path).is_file() and not zipfile.is_zipfile(path):
        raise ValueError("give a whole .npz file from `lqbr simulate --record`, or a fault dump")
    with zipfile.ZipFile(path) as packed:
        if sum(entry.file_size for entry in packed.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES // 10**9} GB")
    with np.load(path, allow_pickle=False) as archive:
        header = json.loads(archive["header"].item())
        if header["format"] != FORMAT or header["version"] not in (1, VERSION):
            raise ValueError(f"it is a {header['format']} of version {header['version']}")
        if not all(isinstance(text, str) for text in [header["description"], *header["faults"]]):
            raise ValueError("its header is damaged")
        if "reports" not in archive.files:
            raise ValueError("it has no reports")
        return header, {name: archive[name] for name in archive.files if name != "header"}


def _fields_of(name: str, records: np.ndarray) -> dict[str, np.ndarray]:
    if records.ndim != 1 or not records.dtype.names:
        raise ValueError(f"its {name} are not rows of a time and numbers")
    return {field: records[field] for field in records.dtype.names}


def _tracks(stored: Mapping[str, Mapping[str, np.ndarray]], robot: Robot) -> dict[str, Track]:
    """Check the stored fields, and arrange them in the present layouts.

    A field that is newer than the file is zero, or the configured value if it is a model parameter.
    """
    first_layouts = format_1_layouts(robot)
    tracks = {}
    for name, layout in track_layouts(robot).items():
        if name not in stored:
            continue
        fields = stored[name]
        required = first_layouts[name].sizes if name in first_layouts else ["time"]
        if missing := [field for field in required if field not in fields]:
            raise ValueError(f"its {name} have no {', '.join(missing)}")
        track = Track(layout, np.zeros((len(fields["time"]), layout.size)))
        if name == "plans":
            track["parameters"][:] = robot.dynamics.parameters.values()
        for field in fields.keys() & layout.sizes.keys():
            if fields[field].dtype != float or fields[field].shape != track[field].shape:
                raise ValueError(f"its {name} do not fit its robot")
            track[field][:] = fields[field]
        if not np.isfinite(track.time).all():
            raise ValueError(f"its {name} are not rows of a time and numbers")
        tracks[name] = track
    if not np.isin(tracks["reports"]["mode"], list(Mode)).all():
        raise ValueError("its reports hold an unknown mode")
    return tracks
