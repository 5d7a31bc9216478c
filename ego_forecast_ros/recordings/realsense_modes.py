"""Choose a RealSense's depth mode. `rs` is the SDK's module, and a mode is one of its video stream profiles."""

from collections import defaultdict
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.settings import CameraSettings

MIN_DEPTH_HEIGHT_PX = 240  # smaller modes are crops, for self-calibration or for very high rates


class ModeError(EgoForecastError):
    """The camera does not have the size and rate that were asked for."""


def depth_mode(rs: Any, device: Any, settings: CameraSettings) -> Any:
    """The mode with the least minimum range, which grows with the focal length in pixels. Hands come that near."""
    wanted = (settings.width, settings.height, settings.fps)
    colour = [mode for sensor in device.query_sensors() for mode in _modes(sensor, rs.stream.color, rs.format.rgb8)]
    if wanted not in map(_key, colour):
        raise ModeError(
            f"the RealSense has no colour of {settings.width}x{settings.height} at {settings.fps} Hz; "
            f"on this USB port it has {_describe(colour)}"
        )

    sensor = device.first_depth_sensor()
    depth = _modes(sensor, rs.stream.depth, rs.format.z16)
    usable = [mode for mode in depth if mode.fps() == settings.fps and mode.height() >= MIN_DEPTH_HEIGHT_PX]
    if not usable:
        raise ModeError(f"the RealSense has no depth at {settings.fps} Hz; on this USB port it has {_describe(depth)}")
    if _modes(sensor, rs.stream.color, rs.format.rgb8):  # a D405 takes both from one imager, and sees near enough
        usable = [mode for mode in usable if _key(mode) == wanted] or usable
    return min(usable, key=lambda mode: mode.get_intrinsics().fx)


def _modes(sensor: Any, stream: Any, pixel_format: Any) -> list[Any]:
    profiles = sensor.get_stream_profiles()
    return [
        one.as_video_stream_profile() for one in profiles if (one.stream_type(), one.format()) == (stream, pixel_format)
    ]


def _key(mode: Any) -> tuple[int, int, int]:
    return mode.width(), mode.height(), mode.fps()


def _describe(modes: list[Any]) -> str:
    rates: dict[str, list[str]] = defaultdict(list)
    for width, height, fps in sorted(set(map(_key, modes))):
        rates[f"{width}x{height}"].append(str(fps))
    return ", ".join(f"{size} at {'/'.join(each)} Hz" for size, each in rates.items()) or "none"
