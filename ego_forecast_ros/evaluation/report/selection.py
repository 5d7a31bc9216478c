"""Choose which of many recordings a report shows, so that it stays readable and its page opens."""

import math

from ego_forecast_ros.evaluation.report.figures import ADE_OVER_BEST, Scores, contest, is_known
from ego_forecast_ros.evaluation.report.verdict import PATH_PARTS, VERDICT_HORIZON_S

MAX_DETAILED = 12  # with their own verdict, pictures and plots
MAX_LISTED = 2000  # in the page's table


def worst(recordings: list[Scores], count: int) -> list[Scores]:
    """All of them, in their order, if there are no more than `count`."""
    if len(recordings) <= count:
        return recordings
    return sorted(recordings, key=_error_over_best, reverse=True)[:count]


def omission(shown: list[Scores], recordings: list[Scores]) -> str:
    return (
        f"Below are the {len(shown)} of {len(recordings)} recordings on which the forecast did worst against the best "
        "baseline. With --out, report.json holds them all."
    )


def _error_over_best(scores: Scores) -> float:
    for part in PATH_PARTS:
        rows = contest(scores, part, VERDICT_HORIZON_S)
        if rows and is_known(rows.forecast[ADE_OVER_BEST.key]):
            return rows.forecast[ADE_OVER_BEST.key]["value"]
    return -math.inf
