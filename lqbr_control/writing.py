"""Writes a file so that it appears whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def whole_file(path: str | Path) -> Iterator[BinaryIO]:
    """Yield a temporary file, which atomically replaces `path` if the block ends without error."""
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        with open(Path(folder, "draft"), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, path)
