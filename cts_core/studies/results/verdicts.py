"""Which kind of verdict an outcome gets."""

from cts_core.studies.results.evidence import latest_periods
from cts_core.studies.results.record import Record
from cts_core.studies.results.stored import remembered
from cts_core.studies.results.verdict import Verdict
from cts_core.studies.results.view import Period
from cts_core.studies.results.ward_verdict import PointsVerdict, WardVerdict


def verdict_on(run: Record, outcome: str, fraction: float | None = None, period: Period = None) -> Verdict:
    """The verdict that `Results.verdict` describes. It is worked out once."""
    period = period or latest_periods(run, outcome)
    return _verdict(run, outcome, run.fraction(outcome, fraction, period), period)


def verdict_type(run: Record, outcome: str) -> type[Verdict]:
    if not run.is_repeated(outcome):
        return Verdict
    return PointsVerdict if run.manifest.in_points(outcome) else WardVerdict


@remembered
def _verdict(run: Record, outcome: str, fraction: float, period: Period) -> Verdict:
    return verdict_type(run, outcome).of(run, outcome, fraction, period=period)
