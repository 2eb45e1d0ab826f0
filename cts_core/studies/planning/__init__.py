"""How many patients must be labelled: before any is, and with a study in hand."""

from cts_core.studies.planning.criteria import Assumptions, Plan, plan
from cts_core.studies.planning.learning_curve import Forecast, forecast

__all__ = ["Assumptions", "Forecast", "Plan", "forecast", "plan"]
