"""The built-in scene: rendered RGB-D frames, each with its ground truth."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.scene import textures
from ego_forecast_ros.scene.arms import Wearer, both_arms
from ego_forecast_ros.scene.canvas import Canvas, Limb
from ego_forecast_ros.scene.motion import SEATED_TABLE_TOP_M, Posture, RecordedMotion, ScriptedMotion
from ego_forecast_ros.scene.room import build_room
from ego_forecast_ros.settings import SCENE_DURATION_S, SCENE_SEED
from ego_forecast_ros.support.threads import parallel_map
from ego_forecast_ros.support.timing import FIRST_STAMP_NS, NS_PER_S, STEP_HZ

FOCAL_LENGTH_PER_WIDTH = 0.7  # a horizontal field of view of 71 degrees
ROOM_HALF_WIDTH_M = 1.8
WALL_CLEARANCE_M = 1.2  # around a recording's motion

# The simulated colour camera.
BLUR_SIGMA_PX = 0.7
GRAIN_LEVELS = 3  # uniform noise, up to this many 8-bit levels either way

# The simulated depth camera.
MIN_RANGE_M = 0.15
MAX_RANGE_M = 8.0
DEPTH_NOISE_AT_1_M = 0.004  # grows with the square of the depth, as in stereo
NOISE_CELL_PX = 3
DROPOUT_CELL_PX = 12
DROPOUT_SIGMAS = 2.1  # smooth noise above this makes a hole
# A stereo camera has no depth just to the left of a nearer object.
WIDTH_PER_SHADOW = 110
MIN_SHADOW_PX = 2
SHADOW_DEPTH_RATIO = 0.93


@dataclass(frozen=True, eq=False)
class Truth:
    world_T_camera: np.ndarray
    palms_m: np.ndarray  # (2, 3), in view or not
    hand_mask: np.ndarray  # 0 background, 1 left, 2 right
    depth_m: np.ndarray  # without noise or holes


class Scene:
    """The same seed gives the same frames. With `recording`, that motion replaces the scripted reaches."""

    def __init__(
        self,
        seed: int = SCENE_SEED,
        duration_s: float | None = None,
        recording: Path | str | None = None,
        size: tuple[int, int] = (640, 480),
        rate_hz: float = STEP_HZ,
    ) -> None:
        width, height = size
        self.seed = seed
        self.size = size
        self.rate_hz = rate_hz
        focal_px = FOCAL_LENGTH_PER_WIDTH * width
        self.intrinsics = Intrinsics(focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)
        rng = np.random.default_rng(seed)
        self.wearer = Wearer.random(rng)
        self.motion: ScriptedMotion | RecordedMotion
        if recording is None:
            self.room = build_room(rng, SEATED_TABLE_TOP_M, ROOM_HALF_WIDTH_M)
            self.motion = ScriptedMotion(rng, self.room.targets_m, duration_s or SCENE_DURATION_S)
        else:
            self.motion = RecordedMotion(Path(recording))
            self.room = build_room(rng, self.motion.table_top_m, self.motion.range_m + WALL_CLEARANCE_M)
        duration_s = min(duration_s or math.inf, self.motion.duration_s)
        self.frame_count = math.ceil(round(duration_s * rate_hz, 6))  # rounded, so that float error adds no frame

    def __iter__(self) -> Iterator[tuple[Frame, Truth]]:
        return parallel_map(self._render_motion, range(self.frame_count))

    def render(self, index: int, posture: Posture, extras: Sequence[Limb] = ()) -> tuple[Frame, Truth]:
        """Return frame `index` as a depth camera would report it, with the wearer in any posture among any `extras`."""
        canvas = self.draw(posture, self.wearer, self.intrinsics, extras)
        rng = np.random.default_rng([self.seed, index])
        rgb = _sense_colour(canvas, rng)
        depth_m = _sense_depth(canvas, rng)
        stamp_ns = FIRST_STAMP_NS + round(index / self.rate_hz * NS_PER_S)
        frame = Frame(stamp_ns, rgb, depth_m, self.intrinsics)
        return frame, Truth(posture.world_T_head, posture.palms_m, canvas.labels, canvas.depth_m)

    def draw(self, posture: Posture, wearer: Wearer, intrinsics: Intrinsics, extras: Sequence[Limb] = ()) -> Canvas:
        canvas = Canvas(intrinsics, self.size, posture.world_T_head)
        for panel in self.room.panels:
            canvas.draw_panel(panel)
        canvas.draw_limbs([*self.room.limbs, *both_arms(wearer, posture), *extras], self.room.light)
        return canvas

    def _render_motion(self, index: int) -> tuple[Frame, Truth]:
        return self.render(index, self.motion.at(index / self.rate_hz))


def _sense_colour(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    """Add lens blur and grain."""
    blurred = cv2.GaussianBlur(canvas.rgb, (3, 3), BLUR_SIGMA_PX)
    grain = rng.integers(0, 2 * GRAIN_LEVELS + 1, canvas.rgb.shape, np.uint8)
    return cv2.addWeighted(blurred, 1, grain, 1, -GRAIN_LEVELS)


def _sense_depth(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    """Add noise, occlusion shadows and dropouts, and round to whole millimetres."""
    width, height = canvas.size
    true_m = np.minimum(canvas.depth_m, 2 * MAX_RANGE_M)  # finite, and still out of range
    noise = textures.noise(rng, canvas.size, (width // NOISE_CELL_PX, height // NOISE_CELL_PX))
    depth_m = true_m + DEPTH_NOISE_AT_1_M * true_m * true_m * noise

    shadow_px = max(width // WIDTH_PER_SHADOW, MIN_SHADOW_PX)
    nearest_to_right_m = cv2.erode(true_m, np.ones((1, shadow_px), np.uint8), anchor=(0, 0))
    is_shadowed = nearest_to_right_m < SHADOW_DEPTH_RATIO * true_m
    dropout_noise = textures.noise(rng, canvas.size, (width // DROPOUT_CELL_PX, height // DROPOUT_CELL_PX))
    is_out_of_range = (true_m < MIN_RANGE_M) | (true_m > MAX_RANGE_M)
    depth_m[is_shadowed | (dropout_noise > DROPOUT_SIGMAS) | is_out_of_range] = 0
    return np.rint(1000 * depth_m) * np.float32(0.001)
