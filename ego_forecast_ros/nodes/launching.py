"""The parts that the launch files share. Each setting becomes a launch argument with the same default.

Our launch files may be included: they leave no argument behind, and stop no process but their own.
"""

import json
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, EmitEvent, GroupAction, LogInfo, OpaqueFunction
from launch.events.process import ShutdownProcess
from launch.substitutions import ThisLaunchFile
from launch_ros.actions import Node

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.nodes.overrides import ANY_NODE, Override, read_parameter_file, resolve, typed_arguments
from ego_forecast_ros.nodes.parameters import unknown_name
from ego_forecast_ros.nodes.transport import NETWORK_PROFILE, PROFILE, transport_environment
from ego_forecast_ros.settings import FORECASTER_NAME, ForecasterSettings, RecorderSettings, odometry_frame, scoped

PACKAGE = "ego_forecast"
# The forecaster's settings that describe a live camera, and mean nothing beside our own player.
CAMERA_SETTINGS = ("driver", "color_topic", "depth_topic", "camera_info_topic", "check_clock")
RVIZ_TOPICS = (
    *(f"/{FORECASTER_NAME}/{name}" for name in ("markers", "points", "overlay", "occupancy")),
    "/ego_arm/markers",
)
RESPAWN_DELAY_S = 1.0
TYPO_SIMILARITY = 0.8  # a shared parameter this like one of ours was probably meant for us

Options = Mapping[str, tuple[Any, str]]  # launch arguments that are no node's settings: the default and a description
OPTIONS: Options = {
    "namespace": ("", "for all topics and frames, one for each wearer"),
    "params_file": ("", "a ROS parameter file; an argument wins over it"),
    "rviz": (False, "open RViz"),
    "forecaster": (True, "false leaves the forecaster to another machine"),
    "respawn": (False, "start the forecaster or the camera again if it exits"),
    "use_sim_time": (False, "follow /clock"),
}

Values = Mapping[str, Mapping[str, Any]]  # each node's settings by the node's name, and the options under "launch"


@dataclass(frozen=True)
class NoSettings:
    pass


@dataclass(frozen=True)
class NodeSpec:
    """One of our nodes. A setting that is `hidden` keeps its default, and any other is a launch argument."""

    name: str
    settings: Any = NoSettings
    hidden: Collection[str] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)  # in place of the settings' own
    is_wanted: Callable[[Values], bool] = lambda _: True
    may_respawn: bool = False
    is_essential: bool = True  # if not, the others outlive it under `respawn`

    @property
    def node_name(self) -> str:
        return FORECASTER_NAME if self.name == "forecaster" else f"ego_{self.name}"

    def arguments(self) -> Options:
        shown = [setting for setting in fields(self.settings) if setting.name not in self.hidden]
        return {s.name: (self.defaults.get(s.name, s.default), s.metadata["description"]) for s in shown}

    def resolve(self, namespace: str, overrides: Sequence[Override]) -> dict[str, Any]:
        defaults = {setting.name: setting.default for setting in fields(self.settings)} | dict(self.defaults)
        allowed = [override for override in overrides if override.name not in self.hidden]
        return resolve(scoped(namespace, f"/{self.node_name}"), defaults | {"use_sim_time": False}, allowed)


def describe(
    sources: Sequence[NodeSpec], recorded: bool = False, options: Options | None = None, **forecaster_defaults: Any
) -> LaunchDescription:
    """The forecaster, an optional recorder and RViz, and the `sources` of frames: our own player, if `recorded`."""
    recorder = NodeSpec(
        "recorder",
        RecorderSettings,
        is_wanted=lambda values: bool(values["recorder"]["video"] or values["recorder"]["show"]),
        is_essential=False,
    )
    forecaster = NodeSpec(
        "forecaster",
        ForecasterSettings,
        hidden=CAMERA_SETTINGS if recorded else (),
        defaults={"check_clock": not recorded, **forecaster_defaults},
        is_wanted=lambda values: values["launch"]["forecaster"],
        may_respawn=True,
    )
    specs = [recorder, forecaster, *sources]
    options = {**OPTIONS, **(options or {})}
    arguments = {**options, **{name: entry for spec in specs for name, entry in spec.arguments().items()}}

    # Declaring comes last, and only serves `--show-args`: afterwards a default cannot be told from a typed argument.
    actions = [
        OpaqueFunction(function=_refuse_unknown_arguments, args=[list(arguments)]),
        OpaqueFunction(function=_start, args=[specs, options]),
    ]
    for name, (default, description) in arguments.items():
        actions.append(DeclareLaunchArgument(name, default_value=str(default), description=description))
    return LaunchDescription([GroupAction(actions)])


def shared_file(*parts: str) -> str:
    return str(Path(get_package_share_directory(PACKAGE), *parts))


def _start(context: LaunchContext, specs: Sequence[NodeSpec], options: Options) -> list[Any]:
    typed = typed_arguments(context.launch_configurations)
    launch = resolve("/launch", {name: default for name, (default, _) in options.items()}, typed)
    in_files = _take_surrounding_parameters(context)
    if launch["params_file"]:
        in_files += read_parameter_file(launch["params_file"])
    is_absolute = launch["namespace"].startswith("/")
    pushed_namespace = "" if is_absolute else context.launch_configurations.get("ros_namespace", "")
    launch["namespace"] = scoped(pushed_namespace, f"/{launch['namespace']}")

    values = {spec.name: spec.resolve(launch["namespace"], [*in_files, *typed]) for spec in specs}
    notes = _note_typos(in_files, values)
    values["launch"] = launch
    _check_respawn(values)

    processes: list[Node] = []
    stop_ours = EmitEvent(event=ShutdownProcess(process_matcher=processes.__contains__))
    wanted = [spec for spec in specs if spec.is_wanted(values)]
    has_source = any(spec.name not in ("recorder", "forecaster") for spec in wanted)  # which can use shared memory
    processes += [_node(spec, values, stop_ours, has_source) for spec in wanted]
    if launch["rviz"]:
        processes.append(_rviz(launch["namespace"], values["forecaster"]))
    return [*notes, *processes]


def _take_surrounding_parameters(context: LaunchContext) -> list[Override]:
    """What `SetParameter` and `SetParametersFromFile` have set. Our scope forgets them, so no node gets them twice."""
    overrides = []
    for entry in context.launch_configurations.pop("global_params", []):
        overrides += [Override(ANY_NODE, *entry)] if isinstance(entry, tuple) else read_parameter_file(entry)
    return overrides


def _note_typos(overrides: Sequence[Override], values: Values) -> list[LogInfo]:
    """A parameter for every node cannot be refused, because it may be another package's."""
    names = sorted({name for settings in values.values() for name in settings})
    strangers = {override.name for override in overrides if override.is_shared}.difference(names)
    typos = [name for name in sorted(strangers) if get_close_matches(name, names, cutoff=TYPO_SIMILARITY)]
    return [LogInfo(msg=f"{PACKAGE} ignores one for all nodes: {unknown_name('parameter', n, names)}") for n in typos]


def _check_respawn(values: Values) -> None:
    forecaster = values["forecaster"]
    odom_frame = odometry_frame(values["launch"]["namespace"], forecaster["odom_frame"])
    has_target = forecaster["target_frame"].lstrip("/") not in ("", odom_frame)
    has_fixed_world = has_target or forecaster["marker"] or forecaster["pose_topic"]
    if values["launch"]["respawn"] and forecaster["zones"] and not has_fixed_world:
        raise EgoForecastError(
            "respawn would move the zones to wherever the camera then is; set target_frame, marker or pose_topic"
        )


def _node(spec: NodeSpec, values: Values, stop_ours: EmitEvent, has_source: bool) -> Node:
    """Unless it is respawned, its exit stops our other processes. A launch with no process left then ends."""
    settings = values[spec.name]
    respawn = values["launch"]["respawn"]
    stops_the_rest = not respawn or (spec.is_essential and not spec.may_respawn)
    is_remote = values["forecaster"]["compressed"] or settings.get("compressed")
    # JSON quotes all text. In launch_ros's own YAML, rcl would take the serial 036522072529 for a number.
    rules = [f"{name}:={json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()]
    profile = NETWORK_PROFILE if is_remote else PROFILE
    return Node(
        package=PACKAGE,
        executable=f"ego_{spec.name}",
        namespace=values["launch"]["namespace"],
        ros_arguments=[word for rule in rules for word in ("-p", rule)],
        additional_env=transport_environment(profile) if is_remote or has_source else {},  # or the node chooses
        output="screen",
        respawn=respawn and spec.may_respawn,
        respawn_delay=RESPAWN_DELAY_S,
        on_exit=[stop_ours] if stops_the_rest else None,
    )


def _refuse_unknown_arguments(context: LaunchContext, names: list[str]) -> None:
    """`ros2 launch` ignores them. If another launch file includes ours, the command line is not ours to judge."""
    ours = Path(ThisLaunchFile().perform(context))
    launched_by_package = PACKAGE in sys.argv and ours.name in sys.argv
    launched_by_path = any(word.endswith(ours.name) and Path(word).resolve() == ours.resolve() for word in sys.argv)
    if not launched_by_package and not launched_by_path:
        return
    for word in context.argv:
        name = word.partition(":=")[0]
        if name not in names and not name.startswith("launch-prefix"):
            raise EgoForecastError(unknown_name("argument", name, names))


def _rviz(namespace: str, forecaster: Mapping[str, Any]) -> Node:
    """If only the poses can name the outputs' frame, `ego_rviz` waits to hear it and then becomes RViz."""
    arguments = ["-d", shared_file("launch", "ego_forecast.rviz")]
    frame = _outputs_frame(namespace, forecaster)
    return Node(
        package="rviz2" if frame else PACKAGE,
        executable="rviz2" if frame else "ego_rviz",
        namespace=namespace,
        arguments=[*arguments, "-f", frame] if frame else arguments,
        parameters=[{"use_sim_time": forecaster["use_sim_time"]}],
        remappings=[(topic, scoped(namespace, topic)) for topic in RVIZ_TOPICS],
        output="log" if frame else "screen",
    )


def _outputs_frame(namespace: str, forecaster: Mapping[str, Any]) -> str | None:
    if forecaster["target_frame"]:
        return str(forecaster["target_frame"]).lstrip("/")
    if forecaster["pose_topic"]:
        return None
    if forecaster["marker"]:
        with suppress(OSError, yaml.YAMLError, KeyError, TypeError):  # the forecaster says what is wrong with it
            marker = yaml.load(Path(forecaster["marker"]).expanduser().read_bytes(), yaml.BaseLoader)
            return str(marker["frame"]).lstrip("/")
    return odometry_frame(namespace, forecaster["odom_frame"])
