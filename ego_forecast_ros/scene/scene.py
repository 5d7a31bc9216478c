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
from ego_forecast_ros.support.threads import map_ahead
from ego_forecast_ros.support.timing import FIRST_STAMP_NS, NS_PER_S, STEP_HZ

MIN_RANGE_M, MAX_RANGE_M = 0.15, 8.0
DEPTH_NOISE_AT_1_M = 0.004  # grows with the square of the depth, as in stereo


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
        recording: Path | None = None,
        size: tuple[int, int] = (640, 480),
        rate_hz: float = STEP_HZ,
    ) -> None:
        self.seed, self.size, self.rate_hz = seed, size, rate_hz
        self.intrinsics = Intrinsics(0.7 * size[0], 0.7 * size[0], (size[0] - 1) / 2, (size[1] - 1) / 2)
        rng = np.random.default_rng(seed)
        self.wearer = Wearer.random(rng)
        self.motion: ScriptedMotion | RecordedMotion
        if recording is None:
            self.room = build_room(rng, SEATED_TABLE_TOP_M, 1.8)
            self.motion = ScriptedMotion(rng, self.room.targets_m, duration_s or SCENE_DURATION_S)
        else:
            self.motion = RecordedMotion(recording)
            self.room = build_room(rng, self.motion.table_top_m, self.motion.range_m + 1.2)
        self.frame_count = math.ceil(round(min(duration_s or math.inf, self.motion.duration_s) * rate_hz, 6))

    def __iter__(self) -> Iterator[tuple[Frame, Truth]]:
        postures = ((index, self.motion.at(index / self.rate_hz)) for index in range(self.frame_count))
        return map_ahead(lambda pair: self.render(*pair), postures)

    def render(self, index: int, posture: Posture, extras: Sequence[Limb] = ()) -> tuple[Frame, Truth]:
        """Return frame `index` as a depth camera would report it, with the wearer in any posture among any `extras`."""
        canvas = self.draw(posture, self.wearer, self.intrinsics, extras)
        rgb, depth_m = _sense(canvas, np.random.default_rng([self.seed, index]))
        frame = Frame(FIRST_STAMP_NS + round(index / self.rate_hz * NS_PER_S), rgb, depth_m, self.intrinsics)
        return frame, Truth(posture.world_T_head, posture.palms_m, canvas.labels, canvas.depth_m)

    def draw(self, posture: Posture, wearer: Wearer, intrinsics: Intrinsics, extras: Sequence[Limb] = ()) -> Canvas:
        canvas = Canvas(intrinsics, self.size, posture.world_T_head)
        for panel in self.room.panels:
            canvas.draw_panel(panel)
        canvas.draw_limbs([*self.room.limbs, *both_arms(wearer, posture), *extras], self.room.light)
        return canvas


def _sense(canvas: Canvas, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Add lens blur and grain to colour; noise, shadows beside edges, dropouts and whole millimetres to depth."""
    width, height = size = canvas.size
    grain = rng.integers(0, 7, canvas.rgb.shape, np.uint8)
    rgb = cv2.addWeighted(cv2.GaussianBlur(canvas.rgb, (3, 3), 0.7), 1, grain, 1, -3)
    true_m = np.minimum(canvas.depth_m, 2 * MAX_RANGE_M)
    depth_m = true_m + DEPTH_NOISE_AT_1_M * true_m * true_m * textures.noise(rng, size, (width // 3, height // 3))
    shadow_px = max(width // 110, 2)
    nearest_m = cv2.erode(true_m, np.ones((1, shadow_px), np.uint8), anchor=(0, 0))
    dropout = textures.noise(rng, size, (width // 12, height // 12)) > 2.1
    depth_m[(nearest_m < 0.93 * true_m) | dropout | (true_m < MIN_RANGE_M) | (true_m > MAX_RANGE_M)] = 0
    return rgb, np.rint(1000 * depth_m) * np.float32(0.001)
