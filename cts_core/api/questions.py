"""The three usual questions, each as one call that builds a `Study` and runs it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from cts_core.api.keywords import as_keywords, nested
from cts_core.data.cohort import Cohort
from cts_core.data.fetching import with_rows
from cts_core.data.names import after_the_fact
from cts_core.errors import InputError
from cts_core.execution import cache
from cts_core.execution.loading import load
from cts_core.io.names import fold
from cts_core.issues import DataError
from cts_core.models.model import built_in
from cts_core.runner import run
from cts_core.sources import Source
from cts_core.studies.results import Results
from cts_core.studies.study import Study

Table: TypeAlias = pd.DataFrame | str | Path | Cohort | Mapping[str, Any] | None
Names = str | Sequence[str]

_MODEL_FILES = (".cts", ".json", ".ubj")
_ONE_TABLE = {"per_stay", "time", "time_unit", "admitted", "variable", "value", "unit", "window_hours"}
_BASELINES = ["linear", "xgboost"]


def compare(
    patients: Table,
    outcome: Names,
    predictors: Sequence[str] | None = None,
    source: Any = None,
    methods: Sequence[Any] | None = None,
    *,
    out: str | Path | None = None,
    **keys: Any,
) -> Results:
    """Should I borrow a model, adapt it, or train my own?

    It builds a `Study` and runs it, with the same checks and numbers as a study file gets. A DataFrame is not changed.
    Its types count: a `category` of numbers is categories, and a named index is a column.

    An estimator among the `methods` is cloned for each fit, and gets the study's seed if it has none. It learns from
    local patients alone, from a DataFrame of the predictors. If it cannot take blanks or categories, they are imputed
    and one-hot encoded. One with only a `decision_function` is calibrated within its training patients. It cannot take
    a time to event or sampling weights, and its model cannot be saved.

    Args:
        patients: The local patients, a row per stay: a DataFrame, a file, a `Cohort`, or `{"query": ...}` with
            `database=`. It is None where `omop=` chooses them from a database.
        outcome: The column to predict, or several.
        predictors: The columns that are known at the time of prediction. Or else list the others as `ignore`.
        source: What to borrow from: other patients, given as `patients` are; a fitted model; a model file; or a
            `[source]` table as a dict. A `score` or an `equation` is given under that keyword.
        methods: Names of methods, and scikit-learn estimators as `("forest", RandomForestClassifier())`. By default
            `auto`, local regression, local trees, and the source as it is and recalibrated.
        out: A folder for the results. Without one, nothing is written to disk.
        keys: Any other key of a study, such as `patient="mrn"`, or `fractions=[0.1, 0.5, 1]` for a learning curve.
            A key of `[source]` that another table has too begins with `source_`, as in `source_where`.

    Returns:
        The results, which a notebook shows as the answer.

    Raises:
        DataError: A question about the data must be settled first. Its message gives the keywords that do so.
        InputError: Any other mistake.

    Examples:
        >>> results = cts.compare(patients, "died", ["age", "sex", "lactate"], source=other_hospital)
        >>> results.methods
        ['auto', 'as-is', 'recalibrated', 'linear', 'xgboost']
    """
    values = _study(patients, outcome, predictors=predictors, source=_as_source(source), methods=methods, **keys)
    if not values["cohort"].keys() & {"variables", "ignore"}:
        raise InputError(
            "Say which columns are known at the time of prediction: list them as predictors=[...], or the others as "
            "ignore=[...]. Pass ignore=[] if every column is known by then."
        )
    if "preset" not in values:
        values.setdefault("protocol", {}).setdefault("fractions", [1.0])
        values.setdefault("methods", _usual_methods(values))
    return _run(Study.parse(values), out)


def validate(
    patients: Table,
    outcome: Names,
    model: Any = None,
    *,
    score: str | None = None,
    equation: Any = None,
    out: str | Path | None = None,
    **keys: Any,
) -> Results:
    """Does a finished model work on my patients? All of them are tested, and nothing is trained.

    Only the columns that the model reads are checked and described. `predictors=` adds others.

    Args:
        patients: Your patients, as for `compare`.
        outcome: The column that says what happened.
        model: A fitted model with `predict_proba` or `predict`, a `Model`, a model file or a built-in model's name.
        score: In place of a model, the column with its predictions.
        equation: In place of a model, a published equation: its name, its file, or its keys as a dict.
        out: A folder for the results. Without one, nothing is written to disk.
        keys: Any other key of a study, such as `threshold=0.2`, or `site="hospital", kind="by-site"`.

    Returns:
        The results, which a notebook shows as the answer.

    Raises:
        DataError: A question about the data must be settled first. Its message gives the keywords that do so.
        InputError: Any other mistake.

    Examples:
        >>> results = cts.validate(patients, "died", score="risk")
        >>> results.verdict().answer
        'as-is'
    """
    study = _validation_study(patients, outcome, model=model, score=score, equation=equation, **keys)
    if study.cohort.names_predictors:
        return _run(study, out)
    with cache.in_memory():  # So that the run need not read the cohort again.
        return _run(study.with_(cohort=_only_what_is_read(study)), out)


def monitor(
    patients: Table,
    outcome: Names,
    model: Any = None,
    *,
    period: str,
    score: str | None = None,
    equation: Any = None,
    out: str | Path | None = None,
    **keys: Any,
) -> Results:
    """Does the model in use still work? Its performance and its inputs are checked period by period.

    By default every column is watched, except those whose name says that they are known only afterwards.

    Args:
        patients: As for `compare`. An outcome that is not yet known is blank.
        outcome: The column that says what happened.
        model: As for `validate`.
        period: The column with each stay's date, or the name of its period. Dates are grouped by month.
        score: As for `validate`.
        equation: As for `validate`.
        out: A folder for the results. Without one, nothing is written to disk.
        keys: Any other key of a study, such as `period_unit="quarter"` or `baseline=["2023"]`.

    Returns:
        The results, which a notebook shows as the model's status. `results.table("checks")` has every check.

    Raises:
        DataError: A question about the data must be settled first. Its message gives the keywords that do so.
        InputError: Any other mistake.

    Examples:
        >>> results = cts.monitor(patients, "died", score="risk", period="admitted", period_unit="quarter")
        >>> results.periods
        ['2024Q1', '2024Q2', '2024Q3', '2024Q4']
    """
    keys = {"kind": "by-period"} | keys
    study = _validation_study(patients, outcome, model=model, score=score, equation=equation, period=period, **keys)
    with cache.in_memory():  # So that the run need not read the cohort again.
        return _run(_with_monitoring_defaults(study), out)


def _study(patients: Table, outcome: Names, **keywords: Any) -> dict[str, Any]:
    """A study's keys from the keywords. A source cohort inherits the local one's roles and definitions where it can."""
    values = nested({"cohort" if isinstance(patients, Cohort) else "stays": patients, "outcome": outcome} | keywords)
    ours = values.setdefault("cohort", {})
    theirs = values.get("source", {}).get("cohort")
    _fetch(values)
    if theirs and not theirs.get("omop"):
        columns = Cohort.parse({"stays": theirs.get("stays")}).headers()
        for key in ours.keys() & {"id", "patient", "weights"}:
            if fold(ours[key]) in columns:
                theirs.setdefault(key, ours[key])
        if ours.get("per_stay") is not None and "events" not in theirs:  # Their table is laid out as ours is.
            for key in ours.keys() & _ONE_TABLE:
                theirs.setdefault(key, ours[key])
        for key in ours.keys() & {"derived", "outcomes"}:
            inherited = {name: definition for name, definition in ours[key].items() if fold(name) not in columns}
            theirs[key] = inherited | theirs.get(key, {})
    return values


def _fetch(values: dict[str, Any]) -> None:
    """Put the rows of every query into a study's tables, so that all later steps share one reading of the database."""
    ours = values["cohort"]
    sources = [values.get("source", {}), *values.get("sources", {}).values()]
    others = [source["cohort"] for source in sources if isinstance(source, dict) and source.get("cohort")]
    for theirs in others:
        if "database" in ours and _is_query(theirs.get("stays")):
            theirs.setdefault("database", ours["database"])
    tables = [table for table in (ours, *others) if "database" in table or _is_query(table.get("stays"))]
    for table, cohort in zip(tables, with_rows([Cohort.parse(table) for table in tables]), strict=True):
        table.update(cohort.as_written())


def _is_query(table: Any) -> bool:
    return isinstance(table, Mapping) and "query" in table


def _as_source(source: Any) -> Any:
    """A `[source]` table for whatever `compare` was given."""
    if _is_query(source):
        return {"cohort": {"stays": source}}
    if source is None or isinstance(source, dict | Source):
        return source
    if isinstance(source, Cohort):
        return {"cohort": source}
    is_path = isinstance(source, str | Path)
    is_table = is_path and Path(source).suffix.lower() not in _MODEL_FILES and source not in built_in()
    return {"cohort": {"stays": source}} if is_table or isinstance(source, pd.DataFrame) else {"model": source}


def _usual_methods(values: dict[str, Any]) -> list[str]:
    tables = [values.get("source"), *values.get("sources", {}).values()]
    sources = [Source.parse(table) for table in tables if table]
    borrowing = ["as-is", "recalibrated"] if sources else []
    if any("coefficients" in source.offers for source in sources):
        borrowing.append("revised")
    return ["auto", *borrowing, *_BASELINES]


def _validation_study(patients: Table, outcome: Names, **keywords: Any) -> Study:
    values = _study(patients, outcome, **keywords)
    if not (values.get("source") or values.get("sources")):
        raise InputError('Say what to check: model=..., score="the column with its predictions", or equation=....')
    return Study.parse({"methods": ["as-is"]} | values)


def _only_what_is_read(study: Study) -> Cohort:
    """The cohort without the columns that the model does not read, so that they raise no question."""
    bare = study.cohort.with_(variables=study.target.outcomes)
    read = [name for source in study.named_sources.values() for name in source.columns_read(bare)]
    return bare.with_(variables=read) if read else bare


def _with_monitoring_defaults(study: Study) -> Study:
    """Fill in the dashboard's defaults: monthly periods, and ignoring columns named like discharge data or outcomes."""
    cohort = study.cohort
    protocol = study.protocol
    try:
        tables = load(cohort)
    except DataError:  # The run raises it again, with the study's other stops.
        return study.with_(cohort=cohort.with_(ignore=cohort.ignore))
    if "period_unit" not in protocol.model_fields_set and tables.is_date(tables.find(str(cohort.period))):
        protocol = protocol.with_(period_unit="month")
    if not cohort.names_predictors:
        cohort = cohort.with_(ignore=[name for name in cohort.predictors(tables) if after_the_fact(name)])
    return study.with_(cohort=cohort, protocol=protocol)


def _run(study: Study, out: str | Path | None) -> Results:
    """Run the study. A `DataError` then gives its remedies as keywords, and not as lines of a study file."""
    try:
        return run(study, out)
    except DataError as stop:
        raise DataError(stop.issues, stop.heading, as_keywords(study)) from None
