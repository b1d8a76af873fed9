"""A content-addressed disk cache of machine code.

An entry's name hashes all that its code depends on, so it is never stale. It holds a
checksum and appears by rename, so neither a truncated file nor a second writer can be misread.
"""

import contextlib
import functools
import hashlib
import logging
import os
from pathlib import Path

import llvmlite
import platformdirs

from lqbr_control.kernels.target import host
from lqbr_control.writing import whole_file

CHECKSUM_BYTES = hashlib.sha256().digest_size

# One INFO record for each compilation; the command line and the nodes show them as progress.
progress = logging.getLogger("lqbr_control.compile")


def directory() -> Path:
    return Path(os.environ.get("LQBR_CACHE_DIR") or platformdirs.user_cache_dir("lqbr_control"))


@functools.cache
def source_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def entry(*identity: object) -> Path:
    """Where the code with this identity lives, for this CPU and this LLVM."""
    described = repr((identity, host(), llvmlite.__version__))
    return directory() / hashlib.sha256(described.encode()).hexdigest()


def load(path: Path) -> bytes | None:
    """An entry's content, or None if it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def store(path: Path, content: bytes) -> None:
    # A read-only or full disk costs a compilation next time, and must not stop a robot now.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with whole_file(path) as file:
            file.write(hashlib.sha256(content).digest() + content)
