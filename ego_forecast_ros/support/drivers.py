"""The default topics of each camera driver. The first candidate that has a publisher is used."""

# As realsense2_camera names them.
COLOR_TOPIC = "/camera/camera/color/image_raw"
DEPTH_TOPIC = "/camera/camera/aligned_depth_to_color/image_raw"
CAMERA_INFO_TOPIC = "/camera/camera/color/camera_info"
# Older releases call a D405's colour `image_rect_raw`, and depth is only aligned on request.
_REALSENSE = (
    (COLOR_TOPIC, "/camera/camera/color/image_rect_raw"),
    (DEPTH_TOPIC, "/camera/camera/depth/image_rect_raw"),
)

# For each driver, the candidate colour topics and then the candidate depth topics.
DRIVERS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "default": _REALSENSE,
    "realsense": _REALSENSE,
    "d435": _REALSENSE,
    "d455": _REALSENSE,
    "d405": _REALSENSE,
    "orbbec": (("/camera/color/image_raw",), ("/camera/depth/image_raw",)),
    "zed": (
        ("/zed/zed_node/rgb/color/rect/image", "/zed/zed_node/rgb/image_rect_color"),
        ("/zed/zed_node/depth/depth_registered",),
    ),
    "oak": (("/oak/rgb/image_raw",), ("/oak/stereo/image_raw",)),
}
