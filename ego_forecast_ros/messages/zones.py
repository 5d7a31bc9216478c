"""The `zones` topic: a DiagnosticArray with a status for each zone."""

from typing import Any

from ego_forecast_ros.messages import build
from ego_forecast_ros.trajectories.types import HAND_NAMES
from ego_forecast_ros.workspace.zones import Workspace, ZoneReport, ZoneState

ZONE_LEVELS = (build.OK, build.STALE, build.WARN, build.ERROR)  # by ZoneState


def zones_message(messages: build.Messages, header: Any, workspace: Workspace, report: ZoneReport) -> Any:
    statuses = []
    for zone, *rows in zip(workspace.zones, report.states, report.probabilities, report.earliest_s, strict=True):
        values = {}
        for hand, state, probability, earliest_s in zip(HAND_NAMES, *rows, strict=True):
            values[f"{hand}_state"] = ZoneState(state).name.lower()
            values |= {f"{hand}_probability": f"{probability:.3f}", f"{hand}_earliest_s": f"{earliest_s:.3f}"}
        worst = ZoneState(rows[0].max())
        statuses.append(messages.status(ZONE_LEVELS[worst], zone.name, worst.name.lower(), values))
    return messages.statuses(header, statuses)
