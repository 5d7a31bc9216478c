"""The `zones` topic: a DiagnosticArray with a status for each zone."""

from typing import Any

from ego_forecast_ros.messages import build
from ego_forecast_ros.workspace.body import BodyPart
from ego_forecast_ros.workspace.report import ZoneReport, ZoneState
from ego_forecast_ros.workspace.zones import Workspace

LEVELS = {
    ZoneState.CLEAR: build.OK,
    ZoneState.UNKNOWN: build.STALE,
    ZoneState.PREDICTED: build.WARN,
    ZoneState.OCCUPIED: build.ERROR,
}
HANDS = (BodyPart.LEFT, BodyPart.RIGHT)


def zones_message(messages: build.Messages, header: Any, workspace: Workspace, report: ZoneReport) -> Any:
    statuses = []
    for index, zone in enumerate(workspace.zones):
        summary = report.summary(index)
        values = {
            "parts": " ".join(part.key for part in summary.parts),
            "reason": summary.reason,
            "probability": f"{summary.probability:.3f}",
            "earliest_s": f"{summary.earliest_s:.3f}",
            "distance_m": f"{report.distances_m[index]:.3f}",
            "plausible_distance_m": f"{report.plausible_distances_m[index]:.3f}",
        }
        for hand in HANDS:
            values[f"{hand.key}_state"] = ZoneState(report.states[index, hand]).label
            values[f"{hand.key}_probability"] = f"{report.probabilities[index, hand]:.3f}"
            values[f"{hand.key}_earliest_s"] = f"{report.earliest_s[index, hand]:.3f}"
        statuses.append(messages.status(LEVELS[summary.state], zone.name, summary.state.label, values))
    return messages.statuses(header, statuses)
