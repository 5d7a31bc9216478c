"""Hands, palms and odometry under conditions that real data lacks. Usage: perception.py DATA [MODELS]"""

import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros import Forecaster, Frame, open_recording
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.arms import Wearer
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.text import aligned

DATA, MODELS = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None
SEEDS = range(21, 25)
LIGHT, DARK, GLOVES = np.array([235, 190, 165]), np.array([85, 55, 42]), [(50, 110, 210), (200, 180, 90), (70, 70, 75)]
LIGHTING = {
    "dim light": lambda rgb: (rgb * 0.3 + np.random.default_rng(0).normal(0, 3, rgb.shape)).clip(0, 255),
    "orange light": lambda rgb: (rgb * (1.15, 0.85, 0.5)).clip(0, 255),
    "blue light": lambda rgb: (rgb * (0.65, 0.9, 1.25)).clip(0, 255),
    "motion blur": lambda rgb: cv2.blur(rgb, (rgb.shape[1] // 30, 1)),
}
STAMPS_NS = count(10**10, 10**10)  # far apart, so that each still is judged alone


def still(forecaster, rgb):
    return forecaster.track(Frame(next(STAMPS_NS), np.ascontiguousarray(rgb, np.uint8)))


def iou(forecaster, pairs):
    counts = np.zeros(2)
    for rgb, truth in pairs:
        marked = still(forecaster, rgb).hand_mask > 0
        counts += (marked & truth).sum(), (marked | truth).sum()
    return f"{counts[0] / counts[1]:.2f}"


def recoloured(rgb, hands, colour, keep_hue=True):
    source = rgb if keep_hue else rgb.mean(2, keepdims=True).repeat(3, 2)
    weight = cv2.blur(hands.astype(np.float32), (3, 3))[..., None]
    return (rgb + weight * (source * (colour / (source[hands].mean(0) + 1)) - rgb)).clip(0, 255)


def real_pairs():
    """Every fourth model-labelled frame of the test clips."""
    for path in sorted(DATA.glob("video/test/*.npz")):
        with np.load(path) as data:
            masks = dict(zip(data["frame"][::4].tolist(), data["mask"][::4] > 0, strict=True))
        frames = enumerate(open_recording(path.with_suffix(".mp4")))
        yield from ((frame.rgb, masks[n]) for n, frame in frames if n in masks and masks[n].any())


def conditions(forecaster):
    real, scenes = list(real_pairs()), [Scene(seed, size=(480, 360)) for seed in range(21, 33)]

    def rendered(change=lambda n: {}):
        for n, scene in enumerate(scenes):
            for time_s in (0.5, 1.6, 2.9, 4.4):
                canvas = scene.draw(scene.motion.at(time_s), replace(scene.wearer, **change(n)), scene.intrinsics)
                yield canvas.rgb, canvas.labels > 0

    plain = list(rendered())
    yield ["condition", "real, recoloured", "rendered"]
    yield ["unchanged", iou(forecaster, real), iou(forecaster, plain)]
    for name, skin in (("light skin", LIGHT), ("dark skin", DARK)):
        tinted = ((recoloured(rgb, hands, skin), hands) for rgb, hands in real)
        yield [name, iou(forecaster, tinted), iou(forecaster, rendered(lambda n, skin=skin: {"skin": skin}))]
    gloved = ((recoloured(rgb, hands, np.array(GLOVES[n % 3]), False), hands) for n, (rgb, hands) in enumerate(real))
    yield ["gloves", iou(forecaster, gloved), iou(forecaster, rendered(lambda n: {"glove": np.array(GLOVES[n % 3])}))]
    for name, share in (("long sleeves", 0.12), ("short sleeves", 1.0)):
        yield [name, "", iou(forecaster, rendered(lambda n, share=share: {"bare_share": share}))]
    for name, change in LIGHTING.items():
        yield [name, *(iou(forecaster, ((change(rgb), hands) for rgb, hands in pairs)) for pairs in (real, plain))]

    def share_with_a_palm(pictures):
        return f"{np.mean([np.isfinite(still(forecaster, rgb).palms_px).any() for rgb in pictures]):.1%}"

    def opposite():
        for scene in scenes:
            for time_s in (0.5, 1.6, 2.9, 4.4):
                posture, person = scene.motion.at(time_s), Wearer.random(np.random.default_rng([scene.seed, 1]))
                arms = trials.across_the_table(person, scene.motion.at(time_s + 2), nearer_m=0.05)
                yield scene.render(0, posture._replace(palms_m=posture.palms_m * np.nan), arms)[0].rgb

    yield [
        "someone else's hands taken",
        share_with_a_palm(rgb[::-1, ::-1] for rgb, _ in real),
        share_with_a_palm(opposite()),
    ]


def follow(frames):
    """Return perceived and true palms in the camera, and perceived and true camera poses."""
    forecaster, rows = Forecaster(models=MODELS), []
    for frame, truth in frames:
        result = forecaster.track(frame)
        pose = np.full((4, 4), np.nan) if result.world_T_camera is None else result.world_T_camera
        rows.append(
            (result.palms_camera_m, transform(invert(truth.world_T_camera), truth.palms_m), pose, truth.world_T_camera)
        )
    return map(np.array, zip(*rows, strict=True))


def palms():
    errors_m, lags, jitters_m = [], [], []
    for seed in SEEDS:
        seen_m, true_m, *_ = follow(Scene(seed, 4))
        errors_m.append(np.linalg.norm(seen_m - true_m, axis=2))
        steps_m = np.gradient(true_m, axis=0)
        lags.append(-np.nansum((seen_m - true_m) * steps_m) / np.square(steps_m).sum())
        seen_m, *_ = follow(trials.play(Scene(seed, 1), lambda _: trials.RESTING))
        jitters_m.append(np.sqrt(seen_m.var(0).sum(1)).max())
    median_cm, tail_cm = 100 * np.nanquantile(errors_m, [0.5, 0.95])
    print(f"palm error: median {median_cm:.2f} cm, 95% under {tail_cm:.2f} cm, missing {np.isnan(errors_m).mean():.1%}")
    print(f"lag {np.mean(lags):.2f} frames; worst jitter when still {1000 * max(jitters_m):.1f} mm")
    runs = [list(follow(trials.play(Scene(seed, 4, rate_hz=15), trials.crossing))) for seed in SEEDS]
    errors_m = np.array([np.linalg.norm(seen_m - true_m, axis=2) for seen_m, true_m, *_ in runs])
    print(f"crossing: {np.mean(errors_m > 0.05):.1%} over 5 cm off, {np.isnan(errors_m).mean():.1%} missing")


def odometry():
    drifts_m = []
    for seed in SEEDS:
        *_, poses, truth = follow(trials.play(Scene(seed, 3), trials.travelling))
        inv = np.linalg.inv
        drifts_m.append((inv(truth[30:]) @ truth[:-30] @ inv(poses[:-30]) @ poses[30:])[:, :3, 3])
    print(f"travelling at 0.3 m/s: RMS drift {100 * np.sqrt(np.square(drifts_m).sum(2).mean()):.2f} cm a second")
    *_, poses, _ = follow(trials.play(trials.dressed(Scene(21, 60), build=1.12), trials.sweeping))
    print(f"still, arms sweeping, for a minute: {1000 * np.linalg.norm(poses[:, :3, 3], axis=1).max():.1f} mm")


if __name__ == "__main__":
    configure_process()
    print("\n".join(aligned(list(conditions(Forecaster(models=MODELS))))))
    palms()
    odometry()
