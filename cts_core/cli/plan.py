"""`cts plan`: how many patients must be labelled, to develop a model and to validate one."""

import argparse
from pathlib import Path
from typing import Any

from cts_core.errors import InputError
from cts_core.messages import Column, Key, Slot, Wording

_ASSUMPTIONS = {
    "rate": "the share of patients with the event, as 0.17 or 17%%; with --horizon, the risk by then",
    "auroc": "the AUROC that the model is expected to reach",
    "r2": "or its R²: Cox and Snell's for an event, the adjusted one for an amount",
    "predictors": "the parameters that a new model may choose from; each category beyond the first is one",
    "threshold": "the risk that would raise an alert (default: the rate)",
    "horizon": "for a time to an event: the time by which the risk is predicted",
    "follow_up": "for a time to an event: the mean follow-up, in the same unit",
    "mean": "for an amount: its mean",
    "sd": "for an amount: its standard deviation",
    "calibration_width": "how wide the 95%% intervals of observed/expected and the slope may be (default: 0.2)",
    "discrimination_width": "how wide the 95%% interval of the AUROC or R² may be (default: 0.1)",
}


def add(commands: Any) -> None:
    parser = commands.add_parser("plan", help="work out how many patients to label", description=__doc__)
    before = parser.add_argument_group("before any patient is labelled")
    for name, about in _ASSUMPTIONS.items():
        before.add_argument(_option(name), type=number, metavar="X", help=about)
    after = parser.add_argument_group("with a study in hand, to extend its learning curve")
    after.add_argument("folder", nargs="?", type=Path, metavar="DIR", help="the folder that `cts run` wrote")
    after.add_argument("--patients", type=int, nargs="+", metavar="N", help="the numbers of training patients")
    after.add_argument("--outcome", help="default: the first")
    after.add_argument("--method", help="default: the best that learns from local patients")
    parser.set_defaults(handler=handle)


def handle(options: argparse.Namespace) -> None:
    given = {name: value for name in _ASSUMPTIONS if (value := getattr(options, name)) is not None}
    if options.folder and given:
        raise InputError(f"A study's learning curve needs no {_option(next(iter(given)))}. Leave out one of the two.")
    if options.folder:
        _extend(options)
    elif options.patients or options.outcome or options.method:
        raise InputError("--patients, --outcome and --method need a study's folder: cts plan DIR --patients 2000.")
    else:
        _plan(given)


def number(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


class _AsOptions(Wording):
    """Names each assumption by its option."""

    def word(self, value: Slot, spec: str = "") -> str:
        if isinstance(value, Key | Column) and value.value in _ASSUMPTIONS:
            return _option(value.value)
        return super().word(value, spec)


def _plan(given: dict[str, float]) -> None:
    from cts_core.report.planning import criteria
    from cts_core.studies.planning import plan

    try:
        found = plan(**given)
    except InputError as mistake:
        message = _AsOptions().say(mistake)
        shares = any(given.get(name, 0) >= 1 for name in ("rate", "auroc", "r2", "threshold"))
        raise InputError(message + (" Write a share as 0.17 or as 17%." if shares else "")) from None
    print(found)
    for purpose in found.criteria["purpose"].unique():
        exhibit = criteria(found, purpose)
        print(f"\n{exhibit.title}\n{exhibit.readable().to_string(index=False)}")
    print("", *found.notes, *([] if found.develop else ["To plan a new model as well, add --predictors."]), sep="\n")


def _extend(options: argparse.Namespace) -> None:
    from cts_core.report.planning import extended_curve, outlook
    from cts_core.studies.planning import forecast
    from cts_core.studies.results import Results

    results = Results(options.folder)
    found = forecast(results, options.outcome, options.method, options.patients or ())
    exhibit = extended_curve(results, found)
    print(*outlook(results, found), "", exhibit.readable().to_string(index=False), "", exhibit.caption, sep="\n")


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")
