"""The report's account of how the study was done, what limits it, and how to repeat it."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import PureWindowsPath
from typing import Any

import pandas as pd
import tomli_w

from cts_core.data.disclosure import LARGEST_HIDDEN, Disclosure
from cts_core.data.selection import Where
from cts_core.report.clinical import FLATTERED
from cts_core.report.document import Block, code, heading, paragraph, table
from cts_core.report.exhibit import Exhibit, percent
from cts_core.report.public.text import WITHHELD, undated
from cts_core.stats.bootstrap import RESAMPLES
from cts_core.stats.estimates import FEW_EVENTS
from cts_core.storage import ASSETS
from cts_core.studies.results import Results
from cts_core.studies.results.verdict import NEGLIGIBLE
from cts_core.studies.study import Study
from cts_core.wording import joined

SIMULATED = "The data are simulated: nothing here is evidence about real patients."
CEILING = (
    "The source has seen the local patients' own outcomes, so its results are a ceiling that no hospital could reach."
)


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=\.) +", text.strip())


def question(results: Results) -> str:
    """What was predicted, for whom, and borrowing from where."""
    study, names = results.study, results.outcomes
    what = _quoted(names) if len(names) <= 6 else f"{len(names)} outcomes"
    window = study.cohort.window_hours
    when = ", on each day of a stay" if study.cohort.daily else f", at hour {window:g} of a stay" if window else ""
    who = f" The local patients are those {_rows(study, study.target.where)}." if study.target.where else ""
    days = " Each patient-day is scored, and counts as a stay in the results." * bool(study.cohort.daily)
    return f"The study predicts {what}{when}.{who} {_source(results)}{days}"


def methods(results: Results, cited: list[str]) -> Iterator[Block]:
    """`cited` collects the papers, in the order of their numbers."""
    study, manifest = results.study, results.manifest
    yield heading("Design")
    yield paragraph(f"{question(results)} {SIMULATED * results.simulated}")
    yield paragraph(" ".join(_outcomes(results)), "Outcomes.")
    yield paragraph(f"{_protocol(study)} {unlabelled(results)}", "Training and testing.")
    yield paragraph(" ".join(_predictors(results)), "Predictors.")
    if card := manifest.get("source_card"):
        origin = f"It predicts “{card['outcome']}”. {card['about']}"
        yield paragraph(" ".join([origin, *card["credit"], *card["limits"]]), "The source model.")

    yield heading("Models")
    papers = read_asset("papers")
    said: dict[str, str] = {}
    for name, method in manifest["methods"].items():
        # The methods of a family share most of their description.
        opening, *rest = sentences(method["about"])
        text, shared = [opening, *rest], [each for each in rest if each in said]
        if len(shared) > 1:
            text = [*(each for each in text if each not in shared), f"The rest is as for “{said[shared[0]]}”."]
        said = dict.fromkeys(rest, method["label"]) | said
        numbers = [
            cite(key, cited) for key, paper in papers.items() if any(fnmatch(name, each) for each in paper["methods"])
        ]
        yield paragraph(" ".join(text), " ".join([method["label"], *numbers]) + ".")

    if len(changed := _changed_settings(results)):
        caption = "Where this study, or the paper's settings that it follows, changes a method's defaults."
        yield table(Exhibit("Changed settings", caption, changed))

    yield heading("Statistics")
    yield paragraph(
        "A score is the mean over repeats: it estimates how a method does on average, in patients like the local "
        f"ones, when trained on that many of them. Its 95% interval combines {RESAMPLES:,} bootstrap resamples of the "
        "test patients with the variation between draws. All methods share the same resamples, so comparisons are "
        "paired, and their intervals and p-values allow for the number of methods compared. Intervals use the t "
        "distribution, on the log-odds scale for a share and the log scale for a ratio or an error."
    )
    yield paragraph(
        "The verdict sets the best transfer method against the best local one, allowing for having chosen both. "
        f"It takes a gain under {NEGLIGIBLE:g} in AUROC, or {NEGLIGIBLE:.0%} of the mean absolute error, as too small "
        f"to matter. A verdict or a subgroup needs {FEW_EVENTS} or more patients with the event, and as many without."
    )
    if any(map(results.binary, results.outcomes)):
        yield paragraph(
            "Models give a risk between 0 and 1. Balanced accuracy counts a risk as an alert when it reaches the event "
            "rate of the fit's own training patients."
        )
    if cited:
        yield heading("Departures from the papers")
        rows = [(*departure, cite(key, cited)) for key in cited for departure in papers[key]["departures"]]
        caption = "The defaults of CTS, where they differ from the papers that its methods come from."
        caption += " This study's own settings and rules take precedence." * bool(len(changed) or results.preset)
        yield table(
            Exhibit("Departures", caption, pd.DataFrame(rows, columns=["In the paper", "In CTS", "Why", "Paper"]))
        )


def limits(results: Results) -> Iterator[str]:
    study, protocol = results.study, results.study.protocol
    if results.simulated:
        yield SIMULATED
    if study.source and study.source.ceiling:
        yield CEILING
    yield (
        "The study looks back at recorded data. It does not show that acting on a prediction helps patients, "
        "and its models are for research, not a medical device."
    )
    yield (
        "The results hold for patients like the local ones, recorded in the same way. Intervals cover chance; "
        "they do not cover errors in the records, or a later change in patients or practice."
    )
    binary = [outcome for outcome in results.outcomes if results.binary(outcome)]
    sizes = {outcome: results.test_size(outcome) for outcome in binary}
    if scarce := [name for name, size in sizes.items() if min(size.events, size.stays - size.events) <= 100]:
        yield f"For {_quoted(scarce)}, about 100 test stays or fewer have the rarer result, so estimates are imprecise."
    if binary and protocol.fractions[0] < 1:
        yield FLATTERED
    if protocol.kind == "holdout":
        yield "There is one division into training and test patients, and one fit with all the training patients."
    if protocol.kind == "k-fold":
        yield "The folds' models share training patients. The intervals are widened for that, but only approximately."
    if len(results.outcomes) > 1:
        yield "Each outcome has its own verdict, and intervals do not allow for the number of outcomes."
    if note := unlabelled(results):
        yield note
    if same_patients(results):
        yield "The source outcomes are known for all local training patients, at every share."
    yield "A score for the best of several methods is a little optimistic, though the comparisons allow for the choice."


def counts_statement(disclosure: Disclosure) -> str:
    if not disclosure.protects:
        return "Small counts are not hidden in this report. Check it before it leaves the hospital."
    return (
        f"Counts from 1 to {LARGEST_HIDDEN} are hidden. All others are rounded, and shares and rates are computed from "
        "the rounded counts, so they may not add up."
    )


def unlabelled(results: Results) -> str:
    """Names the methods that saw more local stays than their share, if any did."""
    methods = [method.label for method in results.manifest.methods.values() if method.unlabelled]
    if not methods:
        return ""
    return (
        f"Unlabelled local stays were used: {_quoted(methods)} also learnt from the measurements of all the local "
        "training stays, whatever the share, without their outcomes."
    )


def same_patients(results: Results) -> bool:
    """Whether the source is the local patients themselves."""
    return any(context["same_patients"] for context in results.manifest["source"].values())


def repeating(results: Results) -> Iterator[Block]:
    manifest = results.manifest
    yield paragraph(
        "Save the text below as study.toml beside the data files, and run “cts run study.toml --out results”. "
        "With the same data digest, seed and versions, it gives the same results. Folder names are left out."
    )
    yield code(study_file(results.study))
    facts = {"Data digest": manifest["data_digest"], "Seed": str(results.study.protocol.seed)}
    facts["Versions"] = ", ".join(f"{name} {version}" for name, version in manifest["versions"].items())
    for method in manifest["methods"].values():
        settings = (f"{key} = {value}" for key, value in method["settings"].items() if value is not None)
        facts[method["label"]] = _without_folders("; ".join(settings), method["settings"]) or "No settings"
    caption = "The digest is a fingerprint of the predictors and outcomes. Each method's settings include its defaults."
    yield table(Exhibit("Data, software and settings", caption, pd.DataFrame(facts.items(), columns=["Item", "Value"])))


def study_file(study: Study) -> str:
    """The study as TOML, without folder names, ids or dates."""
    values = study.relocated(lambda path: PureWindowsPath(path).name).model_dump(
        mode="json", exclude_unset=True, exclude_none=True, exclude={"report"}
    )
    for section, key in [("target", "where"), ("source", "where"), ("protocol", "test_where")]:
        if key in values.get(section, {}):
            values[section][key] = _impersonal(study, values[section][key])
    text = re.sub(r",?\n *(?=\])|(?<=\[)\n +", "", tomli_w.dumps(values))  # Each list on one line.
    return _without_folders(re.sub(r"\n +", " ", text).strip(), *values.get("settings", {}).values())


def cite(paper: str, cited: list[str]) -> str:
    if paper not in cited:
        cited.append(paper)
    return f"[{cited.index(paper) + 1}]"


def read_asset(name: str) -> dict[str, Any]:
    return tomllib.loads((ASSETS / f"{name}.toml").read_text("utf-8"))


def _changed_settings(results: Results) -> pd.DataFrame:
    """Each setting goes by its help text, with the methods that share its value."""
    users: dict[tuple[str, str], list[str]] = {}
    for name in results.methods:
        method = results.study.method(name)
        for key, value in method.model_dump(exclude_defaults=True).items():
            shown = (
                ("yes" if value else "no") if isinstance(value, bool) else _without_folders(str(value), {key: value})
            )
            users.setdefault((type(method).model_fields[key].description or key, shown), []).append(results.label(name))
    rows = [(*setting, ", ".join(labels)) for setting, labels in users.items()]
    return pd.DataFrame(rows, columns=["Setting", "Value", "Methods"])


def _quoted(names: Iterable[str]) -> str:
    return joined(f"“{name}”" for name in names)


def _without_folders(text: str, *settings: dict[str, Any]) -> str:
    """A method's setting can name a file, such as an encoder."""
    for value in (value for each in settings for value in each.values() if isinstance(value, str)):
        for spelling in (value, value.replace("\\", "\\\\")):
            text = text.replace(spelling, PureWindowsPath(value).name or value)
    return text


def _impersonal(study: Study, where: Where) -> Where:
    cohorts = filter(None, [study.cohort, study.source.cohort if study.source else None])
    ids = {name.casefold() for cohort in cohorts for name in (cohort.id, cohort.patient) if name}
    return {
        name: [WITHHELD] if name.casefold() in ids or undated(str(values)) != str(values) else values
        for name, values in where.items()
    }


def _rows(study: Study, where: Where) -> str:
    return joined(
        f"whose {name} is {joined(map(str, values), 'or')}" for name, values in _impersonal(study, where).items()
    )


def _source(results: Results) -> str:
    study = results.study
    if not (source := study.source):
        return "It has no source of other patients or outcomes to borrow from."
    if source.model:
        return f"It borrows from the model {PureWindowsPath(source.model).name}."
    if source.score:
        return f"It borrows from the existing score “{source.score}”."
    who = "another cohort's patients" if source.cohort else "the patients" if source.where else "the training patients"
    which = f" {_rows(study, source.where)}" if source.where else ""
    names = source.outcomes
    what = f", learning {_quoted(names) if len(names) <= 4 else f'{len(names)} outcomes'}" if names else ""
    return f"It borrows from {who}{which}{what}. {CEILING * source.ceiling}".strip()


def _outcomes(results: Results) -> Iterator[str]:
    cohort, outcomes = results.study.cohort, results.manifest["outcomes"]
    kinds = {True: "Predicted as a risk", False: "Predicted as a number"}
    for binary, kind in kinds.items():
        if names := [name for name, outcome in outcomes.items() if outcome["binary"] == binary]:
            yield f"{kind}: {_quoted(names)}."
    for name, outcome in outcomes.items():
        if name in cohort.outcomes:
            yield f"{name} is defined thus: “{cohort.outcomes[name].sentence(cohort.timeline)}”"
        elif outcome["event"] not in (None, "1", "yes"):
            yield f"The event in {name} is “{outcome['event']}”."
    yield "A stay whose outcome is blank is not eligible for it."


def _protocol(study: Study) -> str:
    protocol = study.protocol
    tested = f"A random {percent(protocol.test_fraction)} of the local patients"
    if protocol.test_where:
        tested = f"The local patients {_rows(study, protocol.test_where)}"
    division = {
        "holdout": f"{tested} were set aside for testing.",
        "k-fold": f"The local patients were divided into {protocol.folds} folds, and each fold was predicted by models "
        "trained on the others.",
        "by-period": "Each period was predicted by models trained on the periods before it."
        if protocol.replay
        else f"{tested} were set aside for testing, and models were trained and tested within each period.",
    }[protocol.kind]
    shares = joined(map(percent, protocol.fractions))
    repeats = "once" if protocol.repeats == 1 else f"{protocol.repeats} times"
    whole = " (100% once)" if protocol.kind == "holdout" and 1 in protocol.fractions and protocol.repeats > 1 else ""
    return (
        f"{division} No patient is on both sides of a test. Methods were given the outcomes of {shares} of the "
        f"training patients, {repeats}{whole}. Draws are stratified by outcome, nested, and the same for every method. "
        "Whatever a method needs for tuning, stopping or calibration comes out of its own draw."
    )


def _predictors(results: Results) -> Iterator[str]:
    cohort = results.study.cohort
    yield "Identifiers, outcomes and the columns that choose patients are never predictors."
    if cohort.window_hours:
        yield "Nothing measured after the time of prediction reaches a model."
    if any(context["series"] for context in results.manifest["source"].values()):
        yield "Unless a method reads the series themselves, each measurement over time is summarised per stay."
    yield (
        "Categories become indicators. Trees handle missing values themselves; other models fill them in and scale "
        "the predictors, by rules learnt from training patients alone."
    )
