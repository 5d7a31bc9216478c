"""Place the odometry in the robot's frame: a Kalman filter on the pose between them, measured by a marker."""

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import (
    Estimate,
    invert,
    move_covariance,
    pose_from,
    rotation_from_vector,
    vector_from_rotation,
)
from ego_forecast_ros.head.marker import Marker, MarkerFinder
from ego_forecast_ros.head.uncertainty import MIN_FAULT_S, distance, in_frame, unseen_motion
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.timing import NS_PER_S, Throttle

SEARCH_PERIOD_NS = NS_PER_S * 9 // 100
# Odometry's variance, in m² and rad², per metre travelled, per radian turned and per second: as on a real Kinect.
DRIFT = np.array([[0.015, 0.025, 0.001], [0.01, 0.023, 0.001]]).repeat(3, 0) ** 2
MEASUREMENT_NOISE = np.diag([0.003, 0.003, 0.005, 0.02, 0.02, 0.007]) ** 2  # along and about the marker's axes
MEASUREMENT_BIAS = MEASUREMENT_NOISE / 4  # common to successive measurements, so that no number of them removes it
UNBOUNDED_DRIFT = MEASUREMENT_NOISE  # so much of the drift model stands even if the odometry claims to be better
MAX_INNOVATION2 = 60.0  # squared Mahalanobis distance
MAX_OUTLIERS = 3  # in a row; after that it is the filter that is wrong
# Odometry that creeps passes the gate at every measurement, so the corrections are also summed over a window.
CREEP_WINDOW_S = 4.0
MIN_CREEP_M = 0.02
CREEP_SIGMAS = 3.0
SETTLING_S = 1.0  # how long the two must agree again before the pose is trusted

DISAGREEMENT = "the marker disagrees with the odometry; look at the marker for a second, and check that it is fixed"


class Anchor:
    """With `own_odometry`, the odometry's covariance is known to be honest, and so bounds the drift."""

    def __init__(self, marker: Marker, own_odometry: bool = False) -> None:
        self.marker = marker
        self._own_odometry = own_odometry
        self._finder = MarkerFinder(marker)
        self._throttle = Throttle(SEARCH_PERIOD_NS)
        # Everything is kept in the marker's frame, where a small rotation moves nearby things only a little.
        self._marker_T_odom: np.ndarray | None = None
        self._covariance = MEASUREMENT_NOISE
        self._odom_T_camera = np.eye(4)
        self._stamp_ns = 0
        self._time_s = 0.0  # which, unlike the stamps, never goes back
        self._measured_s = 0.0
        self._measured_covariance = MEASUREMENT_NOISE  # the filter's plus the odometry's, at the last measurement
        self._outliers = 0
        self._outlier_innovation = np.zeros(6)
        self._settled = True
        self._window_start_s = 0.0
        self._window_marker_T_odom = np.eye(4)
        self._window_drift_m2 = 0.0

    @property
    def waiting(self) -> Fault:
        """Why there is no pose in the robot's frame."""
        message = f"waiting to see marker {self.marker.id} of {self.marker.dictionary}"
        return Fault(Cause.NOT_ANCHORED, self._finder.problem or message)

    @property
    def fault(self) -> Fault | None:
        """Why the pose in the robot's frame is missing, or may not be true."""
        if self._marker_T_odom is None or self._finder.sees_copies:  # the filter may be anchored to the wrong copy
            return self.waiting
        if self._outliers or not self._settled:
            return Fault(Cause.POSE_AMBIGUOUS, "; ".join(filter(None, [DISAGREEMENT, self._finder.problem])))
        return None

    def forget(self) -> None:
        """The odometry's frame has moved, so the next measurement starts the filter afresh."""
        self._marker_T_odom = None

    def measure(self, frame: Frame) -> np.ndarray | None:
        """Return camera_T_marker, if it is time to search for the marker and it is in view."""
        return self._finder.find(frame) if self._throttle.allows(frame.stamp_ns) else None

    def step(self, stamp_ns: int, odometry: Estimate, camera_T_marker: np.ndarray | None) -> Estimate | None:
        """Return the camera in the robot's frame."""
        self._predict(stamp_ns, odometry.pose)
        if camera_T_marker is not None:
            self._correct(invert(odometry.pose @ camera_T_marker), odometry)
        if self._marker_T_odom is None:
            return None
        marker_T_camera = self._marker_T_odom @ odometry.pose
        covariance = self._bounded_covariance(odometry) + MEASUREMENT_BIAS
        if self._outliers:
            covariance += np.outer(self._outlier_innovation, self._outlier_innovation)
        covariance = move_covariance(covariance, marker_T_camera[:3, 3])
        if self.fault:
            covariance += unseen_motion(MIN_FAULT_S + self._time_s - self._measured_s)
        rotation = pose_from(self.marker.robot_T_marker[:3, :3], np.zeros(3))
        return Estimate(self.marker.robot_T_marker @ marker_T_camera, in_frame(rotation, covariance))

    def _predict(self, stamp_ns: int, odom_T_camera: np.ndarray) -> None:
        elapsed_s = max(stamp_ns - self._stamp_ns, 0) / NS_PER_S
        self._stamp_ns = stamp_ns
        if self._marker_T_odom is not None:
            self._time_s += elapsed_s
            variances = DRIFT @ (*distance(odom_T_camera, self._odom_T_camera), elapsed_s)
            drift = in_frame(self._marker_T_odom @ odom_T_camera, np.diag(variances))
            self._covariance = self._covariance + drift
            self._window_drift_m2 += drift[:3, :3].trace() / 3
        self._odom_T_camera = odom_T_camera

    def _correct(self, measured_marker_T_odom: np.ndarray, odometry: Estimate) -> None:
        if self._marker_T_odom is None:
            self._start(measured_marker_T_odom, settled=True)
        else:
            error = measured_marker_T_odom @ invert(self._marker_T_odom)
            innovation = np.append(error[:3, 3], vector_from_rotation(error[:3, :3]))
            covariance = self._bounded_covariance(odometry)
            information = np.linalg.inv(covariance + MEASUREMENT_NOISE)
            if innovation @ information @ innovation <= MAX_INNOVATION2:
                gain = covariance @ information
                translation_m, rotation_rad = (gain @ innovation).reshape(2, 3)
                self._marker_T_odom = pose_from(rotation_from_vector(rotation_rad), translation_m) @ self._marker_T_odom
                self._covariance = gain @ MEASUREMENT_NOISE
                self._check_creep(self._marker_T_odom)
            elif self._outliers < MAX_OUTLIERS:
                self._outliers += 1
                self._outlier_innovation = innovation
                return
            else:
                self._start(measured_marker_T_odom, settled=False)
        self._outliers = 0
        self._measured_s = self._time_s
        self._measured_covariance = self._covariance + self._in_marker_frame(odometry)

    def _start(self, marker_T_odom: np.ndarray, settled: bool) -> None:
        self._marker_T_odom = marker_T_odom
        self._covariance = MEASUREMENT_NOISE
        self._open_window(marker_T_odom, settled)

    def _check_creep(self, marker_T_odom: np.ndarray) -> None:
        creep_m = np.linalg.norm((marker_T_odom @ invert(self._window_marker_T_odom))[:3, 3])
        window_s = CREEP_WINDOW_S if self._settled else SETTLING_S
        if creep_m > max(MIN_CREEP_M, CREEP_SIGMAS * self._window_drift_m2**0.5):
            self._open_window(marker_T_odom, settled=False)
        elif self._time_s - self._window_start_s >= window_s:
            steady = self._settled or creep_m < MIN_CREEP_M * SETTLING_S / CREEP_WINDOW_S + self._window_drift_m2**0.5
            self._open_window(marker_T_odom, settled=bool(steady))

    def _open_window(self, marker_T_odom: np.ndarray, settled: bool) -> None:
        self._settled = settled
        self._window_start_s = self._time_s
        self._window_marker_T_odom = marker_T_odom
        self._window_drift_m2 = 0.0

    def _bounded_covariance(self, odometry: Estimate) -> np.ndarray:
        """The drift model knows nothing of a poor view, nor of closed loops. The odometry's covariance does."""
        if not self._own_odometry:
            return self._covariance
        # The drift since the last measurement is the difference of the odometry's errors then and now.
        present = self._in_marker_frame(odometry)
        upper = self._measured_covariance + present + UNBOUNDED_DRIFT
        if upper.trace() < self._covariance.trace():
            return upper
        growth = present.trace() - self._measured_covariance.trace()
        return self._covariance + present * (growth / present.trace()) if growth > 0 else self._covariance

    def _in_marker_frame(self, odometry: Estimate) -> np.ndarray:
        assert self._marker_T_odom is not None
        return in_frame(self._marker_T_odom, move_covariance(odometry.covariance, -odometry.pose[:3, 3]))
