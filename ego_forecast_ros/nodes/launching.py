"""The parts that the launch files share. Each setting becomes a launch argument with the same default."""

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch import Condition, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.nodes.transport import NETWORK_PROFILE, PROFILE, transport_environment
from ego_forecast_ros.settings import FORECASTER_NAME, ODOM_FRAME, ForecasterSettings, RecorderSettings, scoped

PACKAGE = "ego_forecast"
CAMERA_SETTINGS = ("driver", "color_topic", "depth_topic", "camera_info_topic", "check_clock")
SIM_TIME = ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)
SWITCHES = {
    "rviz": ("false", "open RViz"),
    "forecaster": ("true", "false leaves the forecaster to another machine"),
    "use_sim_time": ("false", "follow /clock"),
}
RVIZ_TOPICS = ("markers", "points", "overlay")
Given = Mapping[str, str]


def node(
    executable: str,
    settings: Any,
    hide: Collection[str] = (),
    defaults: dict[str, Any] | None = None,
    wanted: Callable[[Given], bool] = lambda _: True,
) -> list[Any]:
    """A node, and a launch argument for each setting that is not hidden. The whole launch ends when the node does."""
    values, arguments = {"use_sim_time": SIM_TIME} | (defaults or {}), []
    for field in fields(settings):
        if field.name not in hide:
            default, about = values.get(field.name, field.default), field.metadata["description"]
            arguments.append(DeclareLaunchArgument(field.name, default_value=str(default), description=about))
            values[field.name] = ParameterValue(LaunchConfiguration(field.name), value_type=type(default))

    def start(context: LaunchContext) -> list[Node]:
        given = context.launch_configurations
        environment = transport_environment(NETWORK_PROFILE if is_on(given["compressed"]) else PROFILE)
        options = {"parameters": [values], "output": "screen", "on_exit": Shutdown(), "additional_env": environment}
        return [Node(package=PACKAGE, executable=f"ego_{executable}", namespace=given["namespace"] or None, **options)]

    return [
        *arguments,
        OpaqueFunction(function=start, condition=Condition(predicate=lambda c: wanted(c.launch_configurations))),
    ]


def describe(source: list[Any], recorded: bool = False) -> LaunchDescription:
    """The forecaster, an optional recorder and RViz, and a source of frames: our own player, if `recorded`."""
    actions = [
        DeclareLaunchArgument(
            "namespace", default_value="", description="for all topics and frames, one for each wearer"
        ),
        *(
            DeclareLaunchArgument(name, default_value=value, description=about)
            for name, (value, about) in SWITCHES.items()
        ),
        *node("recorder", RecorderSettings, wanted=lambda given: bool(given["video"]) or is_on(given["show"])),
        *node(
            "forecaster",
            ForecasterSettings,
            CAMERA_SETTINGS if recorded else (),
            {"check_clock": not recorded},
            lambda given: is_on(given["forecaster"]),
        ),
        *source,
        OpaqueFunction(function=_rviz),
    ]
    arguments = [action for action in actions if isinstance(action, DeclareLaunchArgument)]
    check = OpaqueFunction(function=_refuse_typing_errors, args=[[argument.name for argument in arguments]])
    return LaunchDescription([*arguments, check, *(action for action in actions if action not in arguments)])


def is_on(value: str) -> bool:
    return value.lower() in ("true", "1", "yes", "on")


def _refuse_typing_errors(context: LaunchContext, names: list[str]) -> None:
    """`ros2 launch` ignores unknown arguments. Only the command line's are ours to judge, not an including file's."""
    if PACKAGE not in sys.argv and not any(Path(word).parent.parent.name == PACKAGE for word in sys.argv):
        return
    for name in (word.partition(":=")[0] for word in context.argv):
        if name not in names and not name.startswith("launch-prefix"):
            raise EgoForecastError(
                f"there is no argument {name!r}; the nearest is {get_close_matches(name, names, 1, 0)[0]!r}"
            )


def _rviz(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    if not is_on(given["rviz"]):
        return []
    namespace, frame = given["namespace"], given["odom_frame"]
    config = Path(get_package_share_directory(PACKAGE), "launch", "ego_forecast.rviz")
    topics = [f"/{FORECASTER_NAME}/{name}" for name in RVIZ_TOPICS]
    return [
        Node(
            package="rviz2",
            executable="rviz2",
            arguments=["-d", str(config), "-f", scoped(namespace, frame) if frame == ODOM_FRAME else frame],
            parameters=[{"use_sim_time": SIM_TIME}],
            remappings=[(topic, scoped(namespace, topic)) for topic in topics],
        )
    ]
