"""The parts that the launch files share. Each setting becomes a launch argument with the same default."""

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.nodes.transport import NETWORK_PROFILE, PROFILE, transport_environment
from ego_forecast_ros.settings import FORECASTER_NAME, ForecasterSettings, RecorderSettings, odometry_frame, scoped

PACKAGE = "ego_forecast"
# The forecaster's settings that describe a live camera, and mean nothing beside our own player.
CAMERA_SETTINGS = ("driver", "color_topic", "depth_topic", "camera_info_topic", "check_clock")
SIM_TIME = ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)
RVIZ_TOPICS = ("markers", "points", "overlay")

Arguments = Mapping[str, str]  # every launch argument's value, by name


def node(
    name: str,
    settings: Any,
    hide: Collection[str] = (),
    defaults: Mapping[str, Any] | None = None,
    wanted: Callable[[Arguments], bool] = lambda _: True,
) -> list[Any]:
    """A node, and a launch argument for each setting that is not hidden. The whole launch ends when the node does."""
    parameters = {"use_sim_time": SIM_TIME, **(defaults or {})}
    declarations = []
    for field in fields(settings):
        if field.name not in hide:
            default = parameters.get(field.name, field.default)
            declarations.append(_argument(field.name, str(default), field.metadata["description"]))
            parameters[field.name] = ParameterValue(LaunchConfiguration(field.name), value_type=type(default))

    def start(context: LaunchContext) -> list[Node]:
        arguments = context.launch_configurations
        if not wanted(arguments):
            return []
        profile = NETWORK_PROFILE if _is_on(arguments["compressed"]) else PROFILE
        process = Node(
            package=PACKAGE,
            executable=f"ego_{name}",
            namespace=arguments["namespace"] or None,
            parameters=[parameters],
            additional_env=transport_environment(profile),
            output="screen",
            on_exit=Shutdown(),
        )
        return [process]

    return [*declarations, OpaqueFunction(function=start)]


def describe(source: list[Any], recorded: bool = False) -> LaunchDescription:
    """The forecaster, an optional recorder and RViz, and a source of frames: our own player, if `recorded`."""
    recorder = node(
        "recorder",
        RecorderSettings,
        wanted=lambda arguments: bool(arguments["video"]) or _is_on(arguments["show"]),
    )
    forecaster = node(
        "forecaster",
        ForecasterSettings,
        hide=CAMERA_SETTINGS if recorded else (),
        defaults={"check_clock": not recorded},
        wanted=lambda arguments: _is_on(arguments["forecaster"]),
    )
    actions = [
        _argument("namespace", "", "for all topics and frames, one for each wearer"),
        _argument("rviz", "false", "open RViz"),
        _argument("forecaster", "true", "false leaves the forecaster to another machine"),
        _argument("use_sim_time", "false", "follow /clock"),
        *recorder,
        *forecaster,
        *source,
        OpaqueFunction(function=_start_rviz),
    ]

    # A node may read another's arguments, so all are declared, and then checked, before any node starts.
    declarations = [action for action in actions if isinstance(action, DeclareLaunchArgument)]
    starts = [action for action in actions if not isinstance(action, DeclareLaunchArgument)]
    names = [declaration.name for declaration in declarations]
    check = OpaqueFunction(function=_refuse_unknown_arguments, args=[names])
    return LaunchDescription([*declarations, check, *starts])


def _argument(name: str, default: str, description: str) -> DeclareLaunchArgument:
    return DeclareLaunchArgument(name, default_value=default, description=description)


def _is_on(value: str) -> bool:
    return value.lower() in ("true", "1", "yes", "on")


def _refuse_unknown_arguments(context: LaunchContext, names: list[str]) -> None:
    """`ros2 launch` ignores them. If another launch file includes ours, the command line is not ours to judge."""
    launched_by_package = PACKAGE in sys.argv
    launched_by_path = any(Path(word).parent.parent.name == PACKAGE for word in sys.argv)
    if not launched_by_package and not launched_by_path:
        return
    for word in context.argv:
        name = word.partition(":=")[0]
        if name not in names and not name.startswith("launch-prefix"):
            (nearest,) = get_close_matches(name, names, n=1, cutoff=0)
            raise EgoForecastError(f"there is no argument {name!r}; the nearest is {nearest!r}")


def _start_rviz(context: LaunchContext) -> list[Node]:
    arguments = context.launch_configurations
    if not _is_on(arguments["rviz"]):
        return []
    namespace = arguments["namespace"]
    config = Path(get_package_share_directory(PACKAGE), "launch", "ego_forecast.rviz")
    fixed_frame = odometry_frame(namespace, arguments["odom_frame"])
    topics = [f"/{FORECASTER_NAME}/{name}" for name in RVIZ_TOPICS]
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(config), "-f", fixed_frame],
        parameters=[{"use_sim_time": SIM_TIME}],
        remappings=[(topic, scoped(namespace, topic)) for topic in topics],
    )
    return [rviz]
