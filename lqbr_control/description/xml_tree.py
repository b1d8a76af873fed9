"""A robot description as XML: its elements, and the numbers in their attributes."""

import xml.etree.ElementTree as ET
from xml.parsers import expat

import numpy as np

from lqbr_control.errors import ModelError

MAX_BYTES = 20_000_000
MAX_ELEMENTS = 200_000
MAX_DEPTH = 100  # nested elements
MAX_MAGNITUDE = 1e12  # of a length, mass or inertia; products of larger ones overflow


class _Builder(ET.TreeBuilder):
    """Builds the tree, and stops at the limits on its size."""

    depth = count = 0

    def start(self, tag: str, attributes: dict[str, str]) -> ET.Element:
        self.depth += 1
        self.count += 1
        if self.depth > MAX_DEPTH:
            raise ModelError(f"The URDF nests deeper than the limit of {MAX_DEPTH} elements.")
        if self.count > MAX_ELEMENTS:
            raise ModelError(f"The URDF is over the limit of {MAX_ELEMENTS} elements.")
        return super().start(tag, attributes)

    def end(self, tag: str) -> ET.Element:
        self.depth -= 1
        return super().end(tag)


def read_xml(text: str | bytes) -> ET.Element:
    """The root element. Like ROS's parser, this leaves prefixes such as `drake:` as they are."""
    if len(text) > MAX_BYTES:
        raise ModelError(f"The URDF is over the limit of {MAX_BYTES // 10**6} MB.")
    builder = _Builder()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = _refuse_entity
    try:
        parser.Parse(text.lstrip(), True)
    except ModelError:
        raise
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise ModelError(f"The URDF is not well-formed XML: {error}.") from None
    return builder.close()


def _refuse_entity(name: str, *_: object) -> None:
    raise ModelError(
        f"The URDF declares the XML entity {name!r}, which ROS does not expand: "
        "use a xacro property."
    )


def to_text(element: ET.Element) -> str:
    return ET.tostring(element, encoding="unicode")


def words(values: np.ndarray) -> str:
    """Numbers as the text of an attribute, with every digit kept."""
    return " ".join(repr(float(value)) for value in values)


def numbers(
    owner: ET.Element,
    tag: str,
    key: str,
    default: list[float],
    max_magnitude: float = MAX_MAGNITUDE,
) -> np.ndarray:
    """The attribute `key` of the link's or joint's `tag`, as many numbers as `default` has."""
    element = owner.find(tag)
    if element is None or key not in element.attrib:
        return np.array(default, dtype=float)
    text = element.attrib[key]
    try:
        values = np.array([float(word) for word in text.split()])
    except ValueError:
        values = np.zeros(0)
    if len(values) != len(default) or not (np.abs(values) <= max_magnitude).all():
        wanted = f"{len(default)} numbers, parted by spaces," if len(default) > 1 else "one number"
        bound = f" and a size under {max_magnitude:g}" if max_magnitude < np.inf else ""
        raise ModelError(
            f"{owner.tag.capitalize()} {owner.get('name')!r} has "
            f'<{element.tag} {key}="{text[:80]}">: write {wanted} with a point for decimals{bound}.'
        )
    return values


def number(
    owner: ET.Element, tag: str, key: str, default: float, max_magnitude: float = MAX_MAGNITUDE
) -> float:
    """An attribute that holds one number."""
    return numbers(owner, tag, key, [default], max_magnitude).item()
