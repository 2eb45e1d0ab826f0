"""The patients needed to develop a model and to validate one, from assumptions alone."""

from dataclasses import dataclass
from math import ceil, log1p, nan
from typing import Any, Self

import pandas as pd
from pydantic import Field, model_validator

from cts_core.messages import Message, Setting
from cts_core.rounding import plain, with_commas
from cts_core.settings import Settings
from cts_core.stats import sample_size as size
from cts_core.stats.sample_size import Risks

DEVELOP = "develop"
VALIDATE = "validate"
_OVERFITTING = "Overfitting shrinks the effects by at most 10%"
_OPTIMISM = "R² is overstated by at most 0.05"
_NET_BENEFIT_WIDTH = 0.2
"""How wide the 95% interval of the standardised net benefit may be."""
_MEAN_ERROR_WIDTH = 0.2
"""How wide that of an amount's mean error may be, in standard deviations of the outcome."""
_MIN_EVENTS = 100
"""The usual minimum for drawing a calibration curve."""

Criteria = dict[str, float]
"""The patients that each criterion needs, by its description."""


class Assumptions(Settings):
    """What is expected of the outcome and of the model.

    For an event, give `rate`, and either `auroc` or `r2`. For an amount, give `mean`, `sd` and `r2`.
    """

    rate: float | None = Field(None, ge=1e-5, le=1 - 1e-5)
    """The share of patients with the event, such as 0.17 for 17%. For a time to an event: the risk by the horizon."""
    auroc: float | None = Field(None, ge=0.51, le=0.99)
    """The AUROC that the model is expected to reach, as in earlier papers."""
    r2: float | None = Field(None, ge=1e-5, lt=1)
    """The R² that it is expected to reach: Cox and Snell's for an event, the adjusted one for an amount."""
    predictors: int | None = Field(None, ge=1, le=1_000_000)
    """The candidate parameters of a new model: one for each number, and one for each category beyond the first."""
    horizon: float | None = Field(None, gt=0)
    """For a time to an event: the time by which the risk is predicted."""
    follow_up: float | None = Field(None, gt=0)
    """For a time to an event: the mean follow-up, in the horizon's unit."""
    mean: float | None = None
    """For an amount: its mean."""
    sd: float | None = Field(None, gt=0)
    """For an amount: its standard deviation."""
    threshold: float | None = Field(None, ge=1e-5, le=1 - 1e-5)
    """The risk that would raise an alert; by default, the event rate."""
    calibration_width: float = Field(0.2, ge=0.001, le=2)
    """How wide the 95% intervals of observed/expected and of the calibration slope may be."""
    discrimination_width: float = Field(0.1, ge=0.001, le=0.5)
    """How wide the 95% interval of the AUROC, or of an amount's R², may be."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        of_amount = self.mean is not None or self.sd is not None
        if self.rate is None and not (of_amount and self.r2):
            raise ValueError(
                Message(
                    "Give {rate:key} and {auroc:key} (or {r2:key}) for an event, "
                    "or {r2:key}, {mean:key} and {sd:key} for an amount."
                )
            )
        if self.rate is None:
            if self.auroc or self.horizon or self.follow_up or self.threshold:
                raise ValueError(
                    Message(
                        "An amount has no {auroc:key}, {horizon:key}, {follow_up:key} or {threshold:key}.",
                        "Leave them out.",
                    )
                )
            if not (self.mean and self.sd):
                raise ValueError(Message("An amount needs its {sd:key}, and a {mean:key} other than 0."))
        elif of_amount:
            raise ValueError(
                Message(
                    "{rate:key} is for an event, and {mean:key} and {sd:key} are for an amount. Give one or the other."
                )
            )
        elif bool(self.auroc) == bool(self.r2):
            raise ValueError(Message("Give the expected {auroc:key} or the expected {r2:key}: one of the two."))
        elif bool(self.horizon) != bool(self.follow_up):
            raise ValueError(
                Message("A time to an event needs both {horizon:key} and {follow_up:key}, in the same unit.")
            )
        elif self.events_per_patient >= 1:
            raise ValueError(
                Message(
                    "With this {rate:key} and {horizon:key}, the mean {follow_up:key} cannot be so long.",
                    "Check its unit.",
                )
            )
        elif self.r2 and self.r2 >= self.largest_r2:
            raise ValueError(
                Message(
                    "With so many events, a Cox-Snell R² is below {largest:.3f}.",
                    "If {given:g} is Nagelkerke's, give {converted:.3g} as {r2:key}.",
                    largest=Setting(self.largest_r2),
                    given=Setting(self.r2),
                    converted=Setting(self.r2 * self.largest_r2),
                )
            )
        return self

    @property
    def events_per_patient(self) -> float:
        """For a time to an event, over the whole follow-up and under a constant hazard. NaN for an amount."""
        if self.rate and self.horizon and self.follow_up:
            return -log1p(-self.rate) / self.horizon * self.follow_up
        return self.rate or nan

    @property
    def largest_r2(self) -> float:
        """The Cox-Snell R² of a perfect model, which depends on how common the event is."""
        return (size.largest_survival_r2 if self.horizon else size.largest_r2)(self.events_per_patient)


@dataclass(frozen=True, eq=False)
class Plan:
    """The patients to label. `str` gives the answer in words."""

    assumptions: Assumptions
    criteria: pd.DataFrame
    """purpose ("develop" or "validate"), criterion, patients, events: what each criterion needs by itself."""
    notes: tuple[str, ...]

    @property
    def develop(self) -> int | None:
        """The patients that a new model needs; None unless `predictors` was given."""
        return int(self.deciding(DEVELOP)["patients"]) if self.assumptions.predictors else None

    @property
    def validate(self) -> int:
        """The patients that the test of an existing model needs."""
        return int(self.deciding(VALIDATE)["patients"])

    def deciding(self, purpose: str) -> Any:
        """The row of the criterion that needs the most patients."""
        return self.criteria.loc[self.criteria.loc[self.criteria["purpose"] == purpose, "patients"].idxmax()]

    def headcount(self, purpose: str) -> str:
        """Such as "662 patients (about 115 events)"."""
        row = self.deciding(purpose)
        events = "" if self.assumptions.rate is None else f" (about {row['events']:,.0f} events)"
        return f"{row['patients']:,} patients{events}"

    def __str__(self) -> str:
        lines = [f"To develop a new model, label {self.headcount(DEVELOP)}."] if self.develop else []
        return "\n".join([*lines, f"To validate an existing model, label {self.headcount(VALIDATE)}."])


def plan(**assumptions: float | None) -> Plan:
    """How many patients must be labelled, by Riley's criteria. It needs no data.

    Args:
        assumptions: The fields of `Assumptions`, such as `plan(rate=0.17, auroc=0.8, predictors=24)`.

    Returns:
        The patients needed to develop a model and to validate one, with each criterion's own number.

    Examples:
        >>> cts.plan(rate=0.174, r2=0.288, predictors=24).develop
        662
    """
    given = Assumptions.parse(assumptions, "the plan")
    develop, validate, notes = _for_event(given, given.rate) if given.rate else _for_amount(given)
    rows = [
        (purpose, criterion, max(ceil(round(patients, 6)), 1))
        for purpose, needs in {DEVELOP: develop, VALIDATE: validate}.items()
        for criterion, patients in needs.items()
    ]
    criteria = pd.DataFrame(rows, columns=["purpose", "criterion", "patients"])
    # Validation counts the events by the horizon, and development all of them.
    rates = criteria["purpose"].map({DEVELOP: given.events_per_patient, VALIDATE: given.rate or nan})
    if develop:
        notes.append(
            "These are the minimum for a regression. Boosted trees and networks usually need several times more."
        )
    return Plan(given, criteria.assign(events=(criteria["patients"] * rates).round()), tuple(notes))


def _for_event(given: Assumptions, rate: float) -> tuple[Criteria, Criteria, list[str]]:
    if given.auroc:
        auroc = given.auroc
        risks = Risks.binormal(rate, auroc)
        # With a follow-up shorter than the horizon, a patient carries less information than one whose status is known.
        r2 = risks.r2 * min(given.events_per_patient / rate, 1)
        notes = [f"An AUROC of {auroc:g} is taken as a Cox-Snell R² of {plain(r2, 3)}."]
    else:
        r2 = float(given.r2 or 0)
        risks, auroc = Risks.with_r2(rate, r2 * min(rate / given.events_per_patient, 1))
        notes = [f"A Cox-Snell R² of {plain(r2)} is taken as an AUROC of {auroc:.2f}."]
    develop = {}
    if parameters := given.predictors:
        overall = size.for_overall_risk(rate)
        if given.horizon:
            overall = size.for_overall_risk_by_horizon(rate, given.events_per_patient)
        develop = {
            _OVERFITTING: size.for_shrinkage(parameters, r2),
            _OPTIMISM: size.for_optimism(parameters, r2, given.largest_r2),
            "The overall risk is known to ±0.05": overall,
        }
    threshold = given.threshold or rate
    calibration = given.calibration_width
    validate = {
        _known("Observed/expected", calibration): size.for_observed_expected(rate, calibration),
        _known("The calibration slope", calibration): size.for_slope(risks, calibration),
        _known("The AUROC", given.discrimination_width): size.for_auroc(rate, auroc, given.discrimination_width),
        _known(f"Net benefit per event, at a risk of {plain(100 * threshold, 3)}%,", _NET_BENEFIT_WIDTH): (
            size.for_net_benefit(rate, *risks.alerts(threshold), threshold, _NET_BENEFIT_WIDTH)
        ),
    }
    if max(validate.values()) * min(rate, 1 - rate) < _MIN_EVENTS:
        notes.append(f"A calibration curve needs {_MIN_EVENTS} events or more, and as many patients without one.")
    if given.horizon:
        notes.append("Validation counts the patients whose status at the horizon is known: add those lost before it.")
    return develop, validate, notes


def _for_amount(given: Assumptions) -> tuple[Criteria, Criteria, list[str]]:
    assert given.r2 and given.mean and given.sd
    r2 = given.r2
    errors = "The size of the errors is known to ±10%"
    develop = {}
    if parameters := given.predictors:
        develop = {
            _OVERFITTING: size.for_linear_shrinkage(parameters, r2),
            _OPTIMISM: size.for_linear_optimism(parameters, r2),
            errors: size.RESIDUAL_DEGREES + parameters,
            "The mean is known to ±10%": size.for_mean(parameters, r2, given.mean, given.sd),
        }
    validate = {
        _known("R²", given.discrimination_width): size.for_r2(r2, given.discrimination_width),
        _known("The calibration slope", given.calibration_width): size.for_linear_slope(r2, given.calibration_width),
        _known("The mean error", _MEAN_ERROR_WIDTH * given.sd): size.for_mean_error(r2, _MEAN_ERROR_WIDTH),
        errors: size.RESIDUAL_DEGREES + 1,
    }
    return develop, validate, []


def _known(what: str, width: float) -> str:
    """The description of a criterion on the `width` of a 95% interval."""
    return f"{what} is known to ±{with_commas(width / 2, 3)}"
