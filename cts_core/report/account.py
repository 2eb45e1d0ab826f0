"""The report's text on how the study was done, and on what limits it."""

import tomllib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from functools import partial
from typing import Any

import pandas as pd

from cts_core.data.cohort import Cohort
from cts_core.features.base import MOST_DENSE_CODES
from cts_core.methods.base import split_source
from cts_core.report import ward_account
from cts_core.report.document import Block, heading, paragraph, table
from cts_core.report.exhibit import Exhibit, in_sentence, sentences
from cts_core.report.study_file import changed_settings, rows_in_words
from cts_core.stats.estimates import FEW_EVENTS
from cts_core.storage import ASSETS
from cts_core.studies.results import Reportable
from cts_core.tasks import task_of
from cts_core.wording import joined

SIMULATED = "The data are simulated: nothing here is evidence about real patients."
CEILING = (
    "The source has seen the local patients' own outcomes, so its results are a ceiling that no hospital could reach."
)
_DAILY = "Each patient-day is scored, and counts as a stay in the results."


def question(results: Reportable) -> str:
    """What was predicted, for whom, and borrowing from where."""
    study, names = results.study, results.outcomes
    horizons = {name: each.after_name(name) for name, each in study.cohort.outcomes.items()}
    what = joined(f"“{name}” {horizons.get(name, '')}".strip() for name in names)
    if len(names) > 6:
        what = f"{len(names)} outcomes"
    window = study.cohort.window_hours
    when = ", on each day of a stay" if study.cohort.daily else f", at hour {window:g} of a stay" if window else ""
    if study.cohort.predict_at:
        when = f", at each stay's “{study.cohort.predict_at}”"
    if study.cohort.rolling:
        when = f", {ward_account.when(study)}"
    parts = [f"The study predicts {what}{when}."]
    if study.target.where:
        parts.append(f"The local patients are those {rows_in_words(study, study.target.where)}.")
    parts += _sources(results)
    return " ".join(parts)


def in_brief(results: Reportable) -> str:
    """For the summary: what counts as the outcome, and who was tested."""
    study = results.study
    parts = list(_definitions(results)) if len(results.outcomes) <= 2 else []
    if (window := study.cohort.window_hours) and not (study.cohort.daily or study.cohort.outcomes):
        parts.append(f"Predictions are made at hour {window:g} of a stay.")
    parts.append(study.protocol.describe(partial(rows_in_words, study)))
    if study.cohort.daily:
        parts.append(_DAILY)
    if study.cohort.rolling:
        parts.append(f"Predictions are made {ward_account.when(study)}.")
    return " ".join(parts)


def methods(results: Reportable, cited: list[str]) -> Iterator[Block]:
    """The section on methods. Each paper that it cites is added to `cited`, whose order gives the numbers."""
    study, manifest = results.study, results.manifest
    account = task_of(study).account(study)
    yield heading("Design")
    yield paragraph(f"{question(results)} {_DAILY}" if study.cohort.daily else question(results))
    yield paragraph(" ".join(_outcomes(results)), "Outcomes.")
    division = " ".join([study.protocol.describe(partial(rows_in_words, study)), *study.protocol.details()])
    yield paragraph(f"{division} {account.testing} {unlabelled(results)}", account.testing_title)
    yield paragraph(" ".join([*_predictors(results), account.preparation]).strip(), "Predictors.")
    for name, source in manifest.sources.items():
        if card := source.card:
            origin = [f"It predicts “{card['outcome']}”. {card['about']}", *card["credit"], *card["limits"]]
            yield paragraph(" ".join(origin), f"The source model {name}".strip() + ".")

    yield heading("Models")
    papers = read_asset("papers")
    said: dict[str, str] = {}  # Each sentence so far, and the first method that had it.
    for name, method in manifest.methods.items():
        # The methods of a family share most of their description.
        opening, *rest = sentences(method.about)
        if method.role == "borrowed" and not study.trains_a_source:  # The rest says how a source model is trained.
            rest = []
        text, shared = [opening, *rest], [each for each in rest if each in said]
        if len(shared) > 1:
            text = [*(each for each in text if each not in shared), f"The rest is as for “{said[shared[0]]}”."]
        said = dict.fromkeys(rest, method.label) | said
        plain_name = split_source(name).name
        numbers = [
            cite(key, cited)
            for key, paper in papers.items()
            if any(fnmatch(plain_name, each) for each in paper["methods"])
        ]
        yield paragraph(" ".join(text), " ".join([method.label, *numbers]) + ".")

    if len(changed := changed_settings(results)):
        caption = "Where this study, or the paper's settings that it follows, changes a method's defaults."
        yield table(Exhibit("Changed settings", caption, changed))

    yield heading("Statistics")
    meaning = account.scores
    if len(manifest.methods) > 1:
        meaning += (
            " All methods share the same resamples, so comparisons are paired, and their intervals and p-values allow "
            "for the number of methods compared."
        )
    yield paragraph(
        f"{meaning} Intervals use the t distribution, on the log-odds scale for a share and the log scale for a ratio "
        "or an error."
    )
    words = list(dict.fromkeys(results.manifest.kind(outcome).words for outcome in results.outcomes))
    margins = joined(dict.fromkeys(f"{each.negligible} {each.measure}" for each in words), "or")
    rule = (
        "The verdict names the method with the most net benefit around the threshold (for an amount, the least error), "
        "or a simpler one that does about as well. A method must beat both chance and having no model, and a borrowed "
        f"one must be calibrated. A gain under {margins} is taken as too small to matter."
    )
    yield paragraph(
        f"{ward_account.RULE_FOR_POINTS if _in_points(results) else rule} A verdict or a subgroup needs {FEW_EVENTS} "
        "or more patients: where there are events, that many with the event and as many without."
    )
    yield from (paragraph(each.scoring) for each in words if each.scoring)
    if study.cohort.rolling:
        yield from ward_account.methods(results)
    if weighting := dict.fromkeys(said for each in manifest.outcomes.values() for said in each.weighting):
        sample = ["Counts and characteristics are those of the sample."] if study.cohort.weights else []
        yield paragraph(" ".join([*weighting, *sample]), "Weights.")
    if cited:
        yield heading("Departures from the papers")
        rows = [(*departure, cite(key, cited)) for key in cited for departure in papers[key]["departures"]]
        caption = "The defaults of CTS, where they differ from the papers that its methods come from."
        if len(changed) or results.manifest.preset:
            caption += " This study's own settings and rules take precedence."
        yield table(
            Exhibit("Departures", caption, pd.DataFrame(rows, columns=["In the paper", "In CTS", "Why", "Paper"]))
        )


def limits(results: Reportable) -> Iterator[str]:
    study = results.study
    if results.manifest.simulated:
        yield SIMULATED
    if study.is_ceiling:
        yield CEILING
    yield (
        "The study looks back at recorded data. It does not show that acting on a prediction helps patients, "
        "and its models are for research, not a medical device."
    )
    yield (
        "The results hold for patients like the local ones, recorded in the same way. Intervals cover chance; "
        "they do not cover errors in the records, or a later change in patients or practice."
    )
    sizes = {
        outcome: results.record.test_size(outcome)
        for outcome in results.outcomes
        if results.manifest.kind(outcome).link.is_risk
    }
    if scarce := [name for name, size in sizes.items() if min(size.events, size.stays - size.events) <= 100]:
        yield f"For {_quoted(scarce)}, about 100 test stays or fewer have the rarer result, so estimates are imprecise."
    yield from task_of(study).limits(results)
    if study.cohort.rolling:
        yield ward_account.LIMIT
    if len(results.outcomes) > 1:
        yield "Each outcome has its own verdict, and intervals do not allow for the number of outcomes."
    if note := unlabelled(results):
        yield note
    if any(source.same_patients for source in results.manifest.sources.values()):
        yield "The source outcomes are known for all local training patients, at every share."
    if len(results.methods) > 1:
        yield "The best of several methods scores a little too well, though the comparisons allow for the choice."
    if points := len(results.manifest.findings):
        yield f"The checks of the data raised {points} {'point' if points == 1 else 'points'}, listed in the appendix."


def unlabelled(results: Reportable) -> str:
    """Names the methods that saw more local stays than their share, if any did."""
    methods = [method.label for method in results.manifest.methods.values() if method.unlabelled]
    if not methods:
        return ""
    return (
        f"Unlabelled local stays were used: {_quoted(methods)} also learnt from the measurements of all the local "
        "training stays, whatever the share, without their outcomes."
    )


def cite(paper: str, cited: list[str]) -> str:
    """The paper's number in brackets. A new paper is added to `cited`."""
    if paper not in cited:
        cited.append(paper)
    return f"[{cited.index(paper) + 1}]"


def read_asset(name: str) -> dict[str, Any]:
    return tomllib.loads((ASSETS / f"{name}.toml").read_text("utf-8"))


def _in_points(results: Reportable) -> bool:
    return all(map(results.manifest.in_points, results.outcomes))


def _quoted(names: Iterable[str]) -> str:
    return joined(f"“{name}”" for name in names)


def _sources(results: Reportable) -> Iterator[str]:
    study = results.study
    if not results.manifest.sources:
        yield "It has no source of other patients or outcomes to borrow from."
    for name, source in study.named_sources.items():
        origin = source.describe(partial(rows_in_words, study))
        verb = task_of(study).account(study).source_verb
        yield f"It {verb} {origin}, as “{name}”." if name else f"It {verb} {origin}."
    if study.is_ceiling:
        yield CEILING


def _outcomes(results: Reportable) -> Iterator[str]:
    predicted = {name: results.manifest.kind(name).words.prediction for name in results.outcomes}
    if _in_points(results):
        predicted = dict.fromkeys(predicted, "score in points")
    for prediction in dict.fromkeys(predicted.values()):
        yield f"Predicted as a {prediction}: {_quoted(name for name in predicted if predicted[name] == prediction)}."
    yield from _definitions(results)
    yield "A stay whose outcome is blank is not eligible for it."


def _definitions(results: Reportable) -> Iterator[str]:
    cohort = results.study.cohort
    for name, outcome in results.manifest.outcomes.items():
        if name in cohort.outcomes:
            yield f"For “{name}”: {in_sentence(cohort.outcomes[name].sentence(cohort.timeline))}"
        elif (event := outcome.settings.get("event")) not in (None, "1", "yes"):
            yield f"The event in {name} is “{event}”."


def _predictors(results: Reportable) -> Iterator[str]:
    cohort = results.study.cohort
    yield "Identifiers, outcomes and the columns that choose patients are never predictors."
    if cohort.window_hours or cohort.rolling or cohort.predict_at:
        yield "Nothing measured after the time of prediction reaches a model."
    yield from _further_tables(cohort)
    if cohort.rolling:
        yield from ward_account.predictors(results)
    elif results.manifest.series:
        yield "Unless a method reads the series themselves, each measurement over time is summarised per stay."
        yield "The table of characteristics describes it by each stay's mean before the prediction."


def _further_tables(cohort: Cohort) -> Iterator[str]:
    if cohort.omop:
        yield (
            f"The stays are the entries of cohort {cohort.omop.cohort} in an OMOP database. The predictors are age, "
            "sex, race, ethnicity, and each condition, drug, procedure and measurement up to the day of entry."
        )
    for name, roles in cohort.tables.items():
        rows = f"the {'stay' if roles.id else 'patient'}'s rows"
        when = f"of the {roles.lookback_days:g} days before it" if roles.lookback_days else "up to then"
        when = "as declared to be known then" if roles.known_at_prediction else when
        length = f", with codes cut to {roles.code_length} characters" if roles.code_length else ""
        yield f"From the table “{name}”, a prediction sees {rows} {when}{length}."
    if cohort.omop or any(roles.code for roles in cohort.tables.values()):
        yield (
            "A code counts if at least five training patients have it. Boosted trees see all such codes. The methods "
            "for series and the regression with intervals see only their number, and other methods the "
            f"{MOST_DENSE_CODES} commonest of each table."
        )
