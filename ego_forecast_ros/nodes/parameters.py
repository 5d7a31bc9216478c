"""Give each parameter its setting's type, and write the commented parameter file.

Launch files import this, so it needs no other package. Run as a module, it prints `examples/params.yaml`.
"""

import json
from contextlib import suppress
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.settings import FORECASTER_NAME, CameraSettings, ForecasterSettings

ROS_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")  # ROS's own, and their groups
BOOLEANS = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)
SERIAL_DIGITS = 12  # of a RealSense
FILE_SECTIONS = {FORECASTER_NAME: ForecasterSettings, "ego_camera": CameraSettings}
FILE_HEADER = """\
# Every parameter of the forecaster and the camera, at its default. Copy this file, keep the lines that you change, and:
#   ros2 launch ego_forecast live.launch.py params_file:=FILE
# An argument on the command line wins over the file.
"""


def from_text(name: str, wanted: type[Any], text: str) -> Any:
    """Read a launch argument, or a value in a parameter file. Text is never taken for a number, and keeps its zeros."""
    if wanted is str:
        return text
    with suppress(KeyError, ValueError):
        return BOOLEANS[text.lower()] if wanted is bool else wanted(text)
    raise EgoForecastError(f"{name} must be of type {wanted.__name__}, got {text!r}")


def from_value(name: str, wanted: type[Any], value: Any) -> Any:
    """Take a value whose type ROS has guessed from its spelling."""
    if type(value) is wanted:
        return value
    if name == "serial" and not (type(value) is int and len(str(value)) >= SERIAL_DIGITS):
        raise EgoForecastError(
            f"ROS read the serial as the number {value}, which loses a leading zero; quote it, as serial:=\"'0123'\""
        )
    if type(value) is int and wanted in (float, str):
        return wanted(value)
    if name == "mount":
        with suppress(TypeError, ValueError):
            return " ".join(f"{number:.12g}" for number in value)
    raise EgoForecastError(f"{name} must be of type {wanted.__name__}, got {value!r}")


def unknown_name(kind: str, name: str, names: list[str]) -> str:
    (nearest,) = get_close_matches(name, names, n=1, cutoff=0)
    return f"there is no {kind} {name!r}; the nearest is {nearest!r}"


def parameter_file() -> str:
    lines = [FILE_HEADER]
    for node, settings in FILE_SECTIONS.items():
        lines += [f"/**/{node}:", "  ros__parameters:"]
        for field in fields(settings):
            lines += [f"    # {field.metadata['description']}", f"    {field.name}: {json.dumps(field.default)}"]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(parameter_file(), end="")
