"""Work out each node's settings for a launch, from parameter files and typed arguments.

ROS would merge these itself, but it guesses types from spelling, and hands a node every `/**` parameter of the whole
robot. The launch also needs the values, to choose its nodes. PyYAML comes with ROS's own Python.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.nodes.parameters import ROS_PARAMETERS, from_text, from_value, unknown_name
from ego_forecast_ros.settings import scoped

ANY_NODE = "/**"
WILDCARDS = {"**": r"(/\w+)*", "*": r"/\w+"}  # as rcl reads them in a node's name
MAX_FILE_BYTES = 1 << 20


class Override(NamedTuple):
    nodes: str  # a node's full name, perhaps with wildcards
    name: str
    value: Any  # text, unless ROS has already given it a type

    def applies_to(self, full_name: str) -> bool:
        parts = self.nodes.strip("/").split("/")
        pattern = "".join(WILDCARDS.get(part, f"/{re.escape(part)}") for part in parts)
        return re.fullmatch(pattern, full_name) is not None

    @property
    def is_shared(self) -> bool:
        """Whether it may be meant for somebody else's node."""
        return self.nodes.endswith("*")


def read_parameter_file(path: str) -> list[Override]:
    """A ROS parameter file's values, in its order."""
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise EgoForecastError(f"the parameter file {path} is over {MAX_FILE_BYTES >> 20} MiB")
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(data)):
            raise EgoForecastError(f"the parameter file {path} has a YAML alias, which ROS does not allow")
        tree = yaml.compose(data)  # which keeps every value as text, and a section that is repeated
        return list(_sections(tree, "", path)) if tree else []
    except (OSError, RecursionError, yaml.YAMLError) as error:
        raise EgoForecastError(f"cannot read the parameter file {path}: {error}") from None


def typed_arguments(arguments: Mapping[str, Any]) -> list[Override]:
    """Quotes around a value are dropped, as `ros2 launch` does."""
    texts = {name: text for name, text in arguments.items() if isinstance(text, str)}
    return [Override(ANY_NODE, name, re.sub(r"""^(['"])(.*)\1$""", r"\2", text)) for name, text in texts.items()]


def resolve(full_name: str, defaults: Mapping[str, Any], overrides: Sequence[Override]) -> dict[str, Any]:
    """A node's settings. A later override wins, and one that names this node must name a parameter that it has."""
    values = dict(defaults)
    for override in overrides:
        name, value = override.name, override.value
        if not override.applies_to(full_name):
            continue
        if name in defaults:
            convert = from_text if isinstance(value, str) else from_value
            values[name] = convert(name, type(defaults[name]), value)
        elif not override.is_shared and name.partition(".")[0] not in ROS_PARAMETERS:
            raise EgoForecastError(f"{full_name}: {unknown_name('parameter', name, list(defaults))}")
    return values


def _sections(tree: yaml.Node, nodes: str, path: str) -> Iterator[Override]:
    """A node's namespaces may be nested as keys."""
    if not isinstance(tree, yaml.MappingNode):
        line = tree.start_mark.line + 1
        raise EgoForecastError(f"{path}, line {line}: a parameter must be under a node's name and `ros__parameters`")
    for key, branch in tree.value:
        if key.value == "ros__parameters" and nodes and isinstance(branch, yaml.MappingNode):
            yield from (Override(nodes, _text(name), _text(value)) for name, value in branch.value)
        else:
            yield from _sections(branch, scoped(nodes, f"/{_text(key)}"), path)


def _text(value: yaml.Node) -> str:
    """A list becomes its words, as `mount` is typed."""
    if isinstance(value, yaml.SequenceNode):
        return " ".join(map(_text, value.value))
    return value.value if isinstance(value, yaml.ScalarNode) else yaml.serialize(value)
