"""Parses YAML within limits on its size, and without the implicit numbers of YAML 1.1."""

import re
from typing import Any, ClassVar

import yaml

from lqbr_control.errors import ConfigError

MAX_DEPTH = 16  # levels of nesting
MAX_VALUES = 50_000
KEPT_TAGS = ("bool", "null", "merge")  # the implicit types that are still recognized
# Text from a web page can have these as indentation, or after a colon or a comma.
MISPLACED_NO_BREAK_SPACE = re.compile("(^|:)\N{NO-BREAK SPACE}")


class _Loader(yaml.SafeLoader):
    """Leaves numbers as text for the schema, since PyYAML would read 010 as 8 and 1:30 as 90."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(KEPT_TAGS)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._depth = self._values = 0
        self._sizes: dict[yaml.Node | None, int] = {}

    def scan_plain(self) -> yaml.ScalarToken:
        """Name a no-break space, which YAML would take for a letter and blame on a later line."""
        token = super().scan_plain()
        if MISPLACED_NO_BREAK_SPACE.search(token.value):
            raise _refusal("it has a no-break space (U+00A0): type a plain space instead", token)
        return token

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        """Count an alias as the values that it expands to, since a few can expand to billions."""
        event = self.peek_event()
        values_before = self._values
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _refusal(f"it nests deeper than the limit of {MAX_DEPTH} levels", event)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            # A node has no size yet only if it contains itself.
            self._values += self._sizes.get(node, MAX_VALUES)
        else:
            self._values += 1
            self._sizes[node] = self._values - values_before
        if self._values > MAX_VALUES:
            raise _refusal(f"with its aliases, it is over the limit of {MAX_VALUES} values", event)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Refuse a repeated key, of which PyYAML would silently keep the last."""
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _refusal(f"{key.value} appears twice: merge the two", key)
                seen.add(key.value)
                if not key.tag.endswith("merge"):  # A group named `on` must not become True.
                    key.tag = self.DEFAULT_SCALAR_TAG
        return node


def _refusal(problem: str, where: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Return the document. `source` names it in an error."""
    try:
        return yaml.load(text, _Loader)
    # An explicit !!tag on an unsuitable value raises the built-in errors.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        cause = str(error).replace('"<byte string>", ', "").replace('"<unicode string>", ', "")
        raise ConfigError(f"{source} is not valid YAML: {cause}") from None
