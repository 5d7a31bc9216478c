"""Hands, palms and odometry under conditions that real data lacks. Usage: perception.py DATA [MODELS]"""

import sys
from dataclasses import replace
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros import Forecaster, Frame, open_recording
from ego_forecast_ros.evaluation.metrics import count_pixels, displacement_errors
from ego_forecast_ros.geometry.poses import invert, transform, untransform_each
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.arms import Wearer
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ
from ego_forecast_ros.trajectories.types import CHI2_95, squared_mahalanobis

SEQUENCE_SEEDS = range(21, 25)
STILL_SEEDS = range(21, 33)
STILL_TIMES_S = (0.5, 1.6, 2.9, 4.4)
STILL_SIZE = (480, 360)
STILL_STAMPS_NS = count(10 * NS_PER_S, 10 * NS_PER_S)  # far apart, so that each still is judged alone
REAL_STRIDE = 4  # of the labelled frames

SKINS = {"light skin": np.array([235, 190, 165]), "dark skin": np.array([85, 55, 42])}
GLOVES = np.array([(50, 110, 210), (200, 180, 90), (70, 70, 75)])
DYES = {
    "black": (28, 28, 30),
    "white": (225, 225, 225),
    "blue": (50, 110, 210),
    "purple": (120, 70, 170),
    "yellow": (220, 200, 50),
}
DARK_ARM = (60, 62, 70)
GLOVE_RADIUS_PX = 55
KITCHEN_S = 4
KITCHEN_STRIDE = 45
MIN_HAND_PX = 500
FOUND_FRACTION = 0.25  # of a hand's pixels
BYSTANDER_STRIDE = 3
STRAY_PALM_PX = 20  # from the nearest of the wearer's pixels
BARE_FOREARM = {"long sleeves": 0.12, "short sleeves": 1.0}  # as a fraction of its length
LIGHTING = {
    "dim light": lambda rgb: (rgb * 0.3 + np.random.default_rng(0).normal(0, 3, rgb.shape)).clip(0, 255),
    "orange light": lambda rgb: (rgb * (1.15, 0.85, 0.5)).clip(0, 255),
    "blue light": lambda rgb: (rgb * (0.65, 0.9, 1.25)).clip(0, 255),
    "motion blur": lambda rgb: cv2.blur(rgb, (rgb.shape[1] // 30, 1)),
}
WRONG_PALM_M = 0.05
MIN_RANGE_M = 0.45
APPROACH_S = 5
APPROACH_FRACTION = 0.38  # of the way from each palm to the head
COVERAGE_STEPS = (3, 15, 30)


class Run(NamedTuple):
    """What was perceived in each frame of a rendered sequence, and the truth. Palms are in the camera's frame."""

    palms_m: np.ndarray
    true_palms_m: np.ndarray
    poses: np.ndarray
    true_poses: np.ndarray

    @property
    def palm_errors_m(self):
        return displacement_errors(self.palms_m, self.true_palms_m)


def track_still(forecaster, rgb):
    return forecaster.track(Frame(next(STILL_STAMPS_NS), np.ascontiguousarray(rgb, np.uint8)))


def pooled_iou(forecaster, stills):
    """Over pairs of an image and its true mask."""
    counts = sum(count_pixels(track_still(forecaster, rgb).hand_mask > 0, hands) for rgb, hands in stills)
    intersection, predicted, actual = counts
    return f"{intersection / (predicted + actual - intersection):.2f}"


def fraction_with_a_palm(forecaster, images):
    has_palm = [np.isfinite(track_still(forecaster, rgb).palms_px).any() for rgb in images]
    return f"{np.mean(has_palm):.1%}"


def real_stills(data):
    """Model-labelled frames of the test clips that show a hand."""
    for path in sorted(data.glob("video/test/*.npz")):
        with np.load(path) as labels:
            masks = dict(zip(labels["frame"][::REAL_STRIDE].tolist(), labels["mask"][::REAL_STRIDE] > 0, strict=True))
        for index, frame in enumerate(open_recording(path.with_suffix(".mp4"))):
            if index in masks and masks[index].any():
                yield frame.rgb, masks[index]


def recoloured_stills(stills, colours, keep_hue):
    """Give the hands of each still the next of `colours` as their mean, keeping their shading."""
    for (rgb, hands), colour in zip(stills, cycle(colours)):
        source = rgb if keep_hue else rgb.mean(2, keepdims=True).repeat(3, 2)
        tinted = source * (colour / (source[hands].mean(0) + 1))
        soft_mask = cv2.blur(hands.astype(np.float32), (3, 3))[..., None]
        yield (rgb + soft_mask * (tinted - rgb)).clip(0, 255), hands


def rendered_stills(scenes, outfits):
    """Each scene's wearer takes the next of `outfits`, which are changes to a `Wearer`."""
    for scene, outfit in zip(scenes, cycle(outfits)):
        wearer = replace(scene.wearer, **outfit)
        for time_s in STILL_TIMES_S:
            canvas = scene.draw(scene.motion.at(time_s), wearer, scene.intrinsics)
            yield canvas.rgb, canvas.labels > 0


def bystander_images(scenes):
    """Someone's arms across the table, with the wearer's own hidden."""
    for scene in scenes:
        bystander = Wearer.random(np.random.default_rng([scene.seed, 1]))
        for time_s in STILL_TIMES_S:
            without_arms = scene.motion.at(time_s)._replace(palms_m=np.full((2, 3), np.nan))
            arms = trials.across_the_table(bystander, scene.motion.at(time_s + 2), nearer_m=0.05)
            frame, _ = scene.render(0, without_arms, arms)
            yield frame.rgb


def condition_rows(forecaster, data):
    """The hand mask's IoU under each condition."""
    scenes = [Scene(seed, size=STILL_SIZE) for seed in STILL_SEEDS]
    real = list(real_stills(data))
    rendered = list(rendered_stills(scenes, [{}]))

    def row(name, real_variant, rendered_variant):
        return [name, pooled_iou(forecaster, real_variant), pooled_iou(forecaster, rendered_variant)]

    yield ["condition", "real, recoloured", "rendered"]
    yield row("unchanged", real, rendered)
    for name, skin in SKINS.items():
        yield row(name, recoloured_stills(real, [skin], keep_hue=True), rendered_stills(scenes, [{"skin": skin}]))
    gloved = [{"glove": colour} for colour in GLOVES]
    yield row("gloves", recoloured_stills(real, GLOVES, keep_hue=False), rendered_stills(scenes, gloved))
    for name, fraction in BARE_FOREARM.items():
        yield [name, "", pooled_iou(forecaster, rendered_stills(scenes, [{"bare_share": fraction}]))]
    for name, relight in LIGHTING.items():
        relit_real = ((relight(rgb), hands) for rgb, hands in real)
        relit_rendered = ((relight(rgb), hands) for rgb, hands in rendered)
        yield row(name, relit_real, relit_rendered)
    upside_down = (rgb[::-1, ::-1] for rgb, _ in real)  # the arms then come from across the table
    yield [
        "someone else's hands taken",
        fraction_with_a_palm(forecaster, upside_down),
        fraction_with_a_palm(forecaster, bystander_images(scenes)),
    ]


def fraction_found(forecaster, stills):
    found = []
    for rgb, hands in stills:
        marked = track_still(forecaster, rgb).hand_mask > 0
        blob_count, blobs = cv2.connectedComponents(hands.astype(np.uint8))
        regions = [blobs == blob for blob in range(1, blob_count)]
        found += [marked[region].mean() >= FOUND_FRACTION for region in regions if region.sum() >= MIN_HAND_PX]
    return f"{np.mean(found):.1%}"


def kitchen_stills(forecaster, data):
    """Frames of unseen homes, with our own masks of the bare hands, and the part of those that a glove covers."""
    for path in sorted(data.glob("kitchens/*/*.mp4")):
        for frame in list(open_recording(path, duration_s=KITCHEN_S))[::KITCHEN_STRIDE]:
            result = track_still(forecaster, frame.rgb)
            near_palms = np.zeros_like(result.hand_mask)
            for palm_px in result.palms_px[np.isfinite(result.palms_px).all(1)]:
                cv2.circle(near_palms, palm_px.astype(int).tolist(), GLOVE_RADIUS_PX, 1, cv2.FILLED)
            hands = result.hand_mask > 0
            if (hands & (near_palms > 0)).any():
                yield frame.rgb, hands, hands & (near_palms > 0)


def dyed(rgb, region, colour):
    ((picture, _),) = recoloured_stills([(rgb, region)], [np.array(colour)], keep_hue=False)
    return picture


def glove_rows(forecaster, data):
    """The fraction of hands found, with gloves dyed on."""
    stills = list(kitchen_stills(forecaster, data))
    yield [f"{len(stills)} kitchen frames (simulated gloves)", "to the elbow", "on a bare arm", "on a dark arm"]
    for name, colour in DYES.items():
        long = ((dyed(rgb, hands, colour), hands) for rgb, hands, _ in stills)
        short = ((dyed(rgb, glove, colour), glove) for rgb, _, glove in stills)
        two_tone = ((dyed(dyed(rgb, hands, DARK_ARM), glove, colour), glove) for rgb, hands, glove in stills)
        yield [name, *(fraction_found(forecaster, variant) for variant in (long, short, two_tone))]


def print_bystanders(forecaster, data):
    """Real people who face the camera, alone and behind a wearer's hands that are pasted in."""
    clips = sorted(data.glob("bystanders/test/*"))
    people = [frame.rgb for path in clips for frame in open_recording(path)][::BYSTANDER_STRIDE]
    print(f"someone else taken for the wearer, on single frames: {fraction_with_a_palm(forecaster, people)}")
    taken = []
    composites = []
    for person, (rgb, hands) in zip(people, cycle(real_stills(data))):
        size = person.shape[1::-1]
        on_hands = cv2.resize(hands.astype(np.uint8), size) > 0
        composite = np.where(on_hands[..., None], cv2.resize(rgb, size), person)
        composites.append((composite, on_hands))
        palms_px = track_still(forecaster, composite).palms_px
        columns, rows = palms_px[np.isfinite(palms_px).all(1)].astype(int).T
        to_hands_px = cv2.distanceTransform((~on_hands).astype(np.uint8), cv2.DIST_L2, 3)
        taken.append((to_hands_px[rows, columns] > STRAY_PALM_PX).any())
    found = fraction_found(forecaster, composites)
    print(f"with a wearer's hands pasted in (simulated): a palm off them in {np.mean(taken):.1%}, {found} found")


def track_sequence(frames, models):
    forecaster = Forecaster(models=models)
    rows = []
    for frame, truth in frames:
        result = forecaster.track(frame)
        pose = np.full((4, 4), np.nan) if result.world_T_camera is None else result.world_T_camera
        true_palms_m = untransform_each(truth.world_T_camera, truth.palms_m)
        rows.append((result.palms_camera_m, true_palms_m, pose, truth.world_T_camera))
    return Run(*map(np.array, zip(*rows, strict=True)))


def lag_frames(run):
    """The delay that best explains the palms' errors, by least squares."""
    velocities_m = np.gradient(run.true_palms_m, axis=0)
    return -np.nansum((run.palms_m - run.true_palms_m) * velocities_m) / np.square(velocities_m).sum()


def jitter_m(run):
    """The RMS distance of the less steady palm from its mean."""
    return np.sqrt(run.palms_m.var(0).sum(1)).max()


def drifts_m(run):
    """The translation of the relative pose error over each second."""
    estimated = np.linalg.inv(run.poses[:-STEP_HZ]) @ run.poses[STEP_HZ:]
    actual = np.linalg.inv(run.true_poses[:-STEP_HZ]) @ run.true_poses[STEP_HZ:]
    return np.linalg.norm((np.linalg.inv(actual) @ estimated)[:, :3, 3], axis=1)


def print_palms(models):
    reaching = [track_sequence(Scene(seed, 4), models) for seed in SEQUENCE_SEEDS]
    errors_m = [run.palm_errors_m for run in reaching]
    median_cm, tail_cm = 100 * np.nanquantile(errors_m, [0.5, 0.95])
    print(f"palm error: median {median_cm:.2f} cm, 95% under {tail_cm:.2f} cm, missing {np.isnan(errors_m).mean():.1%}")

    resting = [track_sequence(trials.play(Scene(seed, 1), lambda _: trials.RESTING), models) for seed in SEQUENCE_SEEDS]
    lag = np.mean([lag_frames(run) for run in reaching])
    print(f"lag {lag:.2f} frames; worst jitter when still {1000 * max(map(jitter_m, resting)):.1f} mm")

    crossing = [trials.play(Scene(seed, 4, rate_hz=15), trials.crossing) for seed in SEQUENCE_SEEDS]
    errors_m = np.array([track_sequence(frames, models).palm_errors_m for frames in crossing])
    wrong = np.mean(errors_m > WRONG_PALM_M)
    print(f"crossing: {wrong:.1%} over {100 * WRONG_PALM_M:.0f} cm off, {np.isnan(errors_m).mean():.1%} missing")


def approaching(scene, time_s):
    """The scene's own motion, with both hands coming towards the camera and going back."""
    posture = scene.motion.at(time_s)
    fraction = APPROACH_FRACTION * np.sin(np.pi * time_s / APPROACH_S) ** 2
    return posture._replace(palms_m=posture.palms_m + fraction * (posture.world_T_head[:3, 3] - posture.palms_m))


def too_near_rows(scene, models):
    """For each palm in view and too near: its relative range error, and whether each forecast region holds it."""
    forecaster = Forecaster(models=models)
    for index, (frame, truth) in enumerate(trials.play(scene, partial(approaching, scene))):
        result = forecaster.track(replace(frame, depth_m=frame.depth_m * (frame.depth_m >= MIN_RANGE_M)))
        true_m = untransform_each(truth.world_T_camera, truth.palms_m)
        true_px = frame.intrinsics.project(true_m)
        in_view = ((true_px > 0) & (true_px < frame.size)).all(1)
        for hand in np.flatnonzero(in_view & (true_m[:, 2] < MIN_RANGE_M)):
            if not result.trajectories.states[hand].has_forecast:
                yield np.full(1 + len(COVERAGE_STEPS), np.nan)
                continue
            row = [abs(result.palms_camera_m[hand, 2] / true_m[hand, 2] - 1)]
            for steps in COVERAGE_STEPS:
                future_m = approaching(scene, (index + steps) / STEP_HZ).palms_m[hand]
                future_m = transform(result.world_T_camera @ invert(truth.world_T_camera), future_m)
                error_m = result.trajectories.positions_m[hand, steps - 1] - future_m
                row.append(
                    squared_mahalanobis(error_m, result.trajectories.covariances_m2[hand, steps - 1]) < CHI2_95[3]
                )
            yield row


def print_too_near(models):
    scenes = [Scene(seed, APPROACH_S, size=STILL_SIZE) for seed in SEQUENCE_SEEDS]
    rows = np.array([row for scene in scenes for row in too_near_rows(scene, models)], float)
    forecast = np.isfinite(rows[:, 1]).mean()
    coverages = ", ".join(f"{coverage:.1%}" for coverage in np.nanmean(rows[:, 1:], 0))
    print(f"no depth under {MIN_RANGE_M} m: {forecast:.1%} of {len(rows)} palms forecast,", end=" ")
    print(f"median range error {np.nanmedian(rows[:, 0]):.1%}, coverage at 0.1, 0.5 and 1 s {coverages}")


def print_odometry(models):
    travelling = [track_sequence(trials.play(Scene(seed, 3), trials.travelling), models) for seed in SEQUENCE_SEEDS]
    rms_drift_m = np.sqrt(np.square([drifts_m(run) for run in travelling]).mean())
    print(f"travelling at 0.3 m/s: RMS drift {100 * rms_drift_m:.2f} cm a second")

    large_wearer = trials.dressed(Scene(SEQUENCE_SEEDS[0], 60), build=1.12)
    sweeping = track_sequence(trials.play(large_wearer, trials.sweeping), models)
    furthest_m = np.linalg.norm(sweeping.poses[:, :3, 3], axis=1).max()
    print(f"still, arms sweeping, for a minute: {1000 * furthest_m:.1f} mm")


if __name__ == "__main__":
    configure_process()
    data = Path(sys.argv[1])
    models = sys.argv[2] if len(sys.argv) > 2 else None
    print(*aligned(list(condition_rows(Forecaster(models=models), data))), sep="\n")
    print(*aligned(list(glove_rows(Forecaster(models=models), data))), sep="\n")
    print_bystanders(Forecaster(models=models), data)
    print_palms(models)
    print_too_near(models)
    print_odometry(models)
