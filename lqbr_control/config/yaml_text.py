"""YAML, read without version 1.1's surprises, and within limits."""

from typing import Any, ClassVar

import yaml

from lqbr_control.errors import ConfigError

MAX_DEPTH, MAX_VALUES = 16, 50_000
KEPT_TAGS = ("bool", "null", "merge")


class _Loader(yaml.SafeLoader):
    """Numbers stay text for the schema to read: PyYAML would make 8 of 010, and 90 of 1:30."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(KEPT_TAGS)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._depth = self._values = 0
        self._sizes: dict[yaml.Node | None, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        """Count an alias as all that it stands for, since a few can stand for billions."""
        event, before = self.peek_event(), self._values
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _refusal(f"it nests deeper than the limit of {MAX_DEPTH} levels", event)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            self._values += self._sizes.get(node, MAX_VALUES)  # unknown: it contains itself
        else:
            self._values += 1
            self._sizes[node] = self._values - before
        if self._values > MAX_VALUES:
            raise _refusal(f"with its aliases, it is over the limit of {MAX_VALUES} values", event)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Refuse a repeated key, of which PyYAML would silently keep the last."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _refusal(f"{key.value} appears twice: merge the two", key)
                seen.add(key.value)
        return node


def _refusal(problem: str, where: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # from bad !!tags
        cause = str(error).replace('"<byte string>", ', "").replace('"<unicode string>", ', "")
        raise ConfigError(f"{source} is not valid YAML: {cause}") from None
