"""Saved policies: JSON that holds numbers and the names of a built-in structure, and no code."""

import dataclasses
import json
import math
import xml.etree.ElementTree as ET
from pathlib import Path
from typing import Any

import numpy as np

from lqbr_control.errors import LqbrError, PlanError
from lqbr_control.models.robot import Robot
from lqbr_control.policies.catalog import build_structure
from lqbr_control.policies.policy import Policy, Structure
from lqbr_control.policies.recipe import Recipe
from lqbr_control.reading import read_limited
from lqbr_control.writing import whole_file

FORMAT = "lqbr_control policy"
VERSION = 1
MAX_BYTES = 64_000_000


def save_policy(path: str | Path, policy: Policy, robot: Robot) -> None:
    """Write the policy, with the fingerprint of the one robot that may load it."""
    structure = policy.structure
    if not np.isfinite(policy.blocks).all():
        raise PlanError("The policy holds NaN or infinity: optimize it from a stable first policy.")
    content = {
        "format": FORMAT,
        "version": VERSION,
        "robot": {"name": _described(robot), "fingerprint": robot.fingerprint},
        "structure": structure.name,
        "recipe": structure.recipe and dataclasses.asdict(structure.recipe),
        "dt": policy.dt,
        "blocks": policy.blocks.tolist(),
    }
    encoded = json.dumps(content).encode()
    if len(encoded) > MAX_BYTES:
        raise PlanError(
            f"The policy is over the limit of {MAX_BYTES // 10**6} MB: use fewer blocks."
        )
    try:
        with whole_file(path) as file:
            file.write(encoded)
    except OSError as error:
        raise PlanError(f"Cannot write the policy {path}: {error.strerror}.") from None


def load_policy(path: str | Path, robot: Robot, structure: Structure | None = None) -> Policy:
    """Read a saved policy. Pass `structure` only for a user's own, which a file cannot describe."""
    content = _read(path)
    try:
        if content["robot"]["fingerprint"] != robot.fingerprint:
            raise PlanError(
                f"It was made for {content['robot']['name']}, whose model differs from this "
                f"{_described(robot)}: optimize a policy for this robot."
            )
        dt = float(content["dt"])
        blocks = np.array(content["blocks"], dtype=float)
        if not (0 < dt < math.inf and np.isfinite(blocks).all()):
            raise PlanError(
                "Its numbers are not all finite, or its dt is not positive: save it again."
            )
        if structure is None:
            if content["recipe"] is None:
                raise PlanError(f"Its structure {content['structure']!r} is not built in: pass it.")
            structure = build_structure(robot, dt, Recipe(**content["recipe"]))
        has_several_blocks = structure.timed or structure.distance is not None
        count = len(blocks) if has_several_blocks else 1
        shape = count, structure.block.numel()
        if content["structure"] != structure.name or blocks.shape != shape:
            raise PlanError(f"Its blocks do not fit the structure {structure.name}: save it again.")
    except LqbrError as error:
        raise PlanError(f"Cannot use the policy {path}. {error}") from None
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise PlanError(f"The policy {path} is damaged ({error!r}): save it again.") from None
    return Policy(structure, blocks, dt)


def _read(path: str | Path) -> dict[str, Any]:
    encoded = read_limited(path, "policy", MAX_BYTES, PlanError)
    try:
        content = json.loads(encoded)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise PlanError(f"{path} is not a whole saved policy: make one with `lqbr optimize`.")
    if content.get("version") != VERSION:
        raise PlanError(
            f"{path} has format version {content.get('version')!r}, and this lqbr_control reads "
            f"{VERSION}: optimize the policy again."
        )
    return content


def _described(robot: Robot) -> str:
    return f"{ET.fromstring(robot.description).get('name')} ({', '.join(robot.joint_names)})"
