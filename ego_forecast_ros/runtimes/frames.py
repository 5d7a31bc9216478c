"""Make frames and pictures on the CPU. `cuda.pictures` does the same on the GPU."""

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
        """Make a frame from a driver's images: RGB colour, and depth in metres, registered to the colour."""
        if depth is None:
            return Frame(stamp_ns, colour.rgb())
        depth_m = depth.metres()
        if registration:
            depth_m = registration(depth_m)
        return Frame(stamp_ns, colour.rgb(), depth_m, lens)


ON_CPU = Frames()
