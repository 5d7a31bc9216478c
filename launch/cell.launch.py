"""The rendered wearer beside a simulated arm, which slows and stops for the forecast. It loops until Ctrl-C."""

from launch import LaunchDescription
from launch.actions import GroupAction, SetEnvironmentVariable

from ego_forecast_ros.nodes.launching import NodeSpec, describe, shared_file
from ego_forecast_ros.settings import Transport


def generate_launch_description() -> LaunchDescription:
    cell = describe(
        [NodeSpec("cell", Transport), NodeSpec("arm")],
        recorded=True,
        options={"rviz": (True, "open RViz")},
        target_frame="base_link",
        zones=shared_file("examples", "arm_zones.yaml"),
    )
    # A simulated `base_link` and its speed scale must not reach a real robot's network.
    this_machine_only = SetEnvironmentVariable("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    return LaunchDescription([GroupAction([this_machine_only, cell])])
