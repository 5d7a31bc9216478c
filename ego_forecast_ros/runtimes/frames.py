"""Make frames and pictures on the CPU. `cuda.pictures` has the same calls."""

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.images.picture import Picture
from ego_forecast_ros.images.raw import RawColour, RawDepth
from ego_forecast_ros.images.registration import Registration


class Frames:
    def picture(self, frame: Frame) -> Picture:
        return Picture(frame.rgb)

    def convert(
        self,
        stamp_ns: int,
        colour: RawColour,
        depth: RawDepth | None = None,
        lens: Intrinsics | None = None,
        registration: Registration | None = None,
    ) -> Frame:
        if depth is None:
            return Frame(stamp_ns, colour.rgb())
        return Frame(stamp_ns, colour.rgb(), registration(depth.metres()) if registration else depth.metres(), lens)


ON_CPU = Frames()
