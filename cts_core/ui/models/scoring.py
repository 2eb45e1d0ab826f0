"""Scoring a file of new patients on the Models page. It is read and not kept."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from cts_core.data.dictionary import dictionary
from cts_core.data.matching import around
from cts_core.errors import InputError
from cts_core.io.format import Ambiguous
from cts_core.issues import Issue, Remedy
from cts_core.messages import Count, Message, Value
from cts_core.models.card import Card
from cts_core.models.checks import known_codes
from cts_core.models.model import Model
from cts_core.models.refusal import Misfit, beyond_range, do_without
from cts_core.models.scoring import Predictions
from cts_core.outcomes.links import Link
from cts_core.report import models as exhibits
from cts_core.storage import home
from cts_core.ui.models.patients_given import FromCohort, Uploads, patients_given
from cts_core.ui.models.running import running_stays
from cts_core.ui.shared.issues import show_issues
from cts_core.ui.shared.text import bullets, literal
from cts_core.ui.shared.widgets import download, show

_MAX_GAPS = 4


def scoring_panel(model: Model) -> None:
    if not (given := patients_given(model.card)):
        return
    # What the user says about a file holds for that file and that model only.
    files = (model.card.id, given.identity)
    answers = st.session_state.setdefault(f"answers {files}", {})
    if answers:
        st.button("Undo my answers about these files", on_click=answers.clear, type="tertiary", icon=":material/undo:")
    try:
        scored = _scored(model, given, answers, (*files, repr(answers)))
    except Ambiguous as doubt:
        _say_whose_sheet(doubt)
        show_issues(doubt.issues, "reading", partial(give, answers))
        return
    except Misfit as misfit:
        st.markdown("**These patients do not fit the model as they stand, so none was scored.**")
        show_issues(misfit.issues, "misfit", partial(give, answers))
        with st.expander("Match a column, or change its unit or codes", expanded=True):
            mapping_form(model.card, misfit.names, misfit.columns, misfit.typical, answers)
        return

    if (scored.table["problem"] != "").any():
        show_issues([_unscored(scored)], "gaps", partial(give, answers))
    if scored.missing:
        st.info(literal(f"Not in the files, and so taken as not measured: {', '.join(scored.missing)}."))
    if model.card.rolling:
        running_stays(scored)
    else:
        _predictions(scored, model.card.link)
    with st.expander("How the files were read"):
        renamed = [f"“{own}” is read as “{name}”." for name, own in scored.names.items() if own != name]
        bullets([*scored.notes, *renamed, "Every other value is taken to be in the unit on the model's card."])
        mapping_form(model.card, scored.names, scored.columns, scored.typical, answers)


def _say_whose_sheet(doubt: Ambiguous) -> None:
    """One workbook may be given for several tables, and the question about its sheet is then the same for each."""
    keys: dict[str, Any] = next(iter(doubt.answers.values()), {})
    if "sheet" in keys:
        st.markdown("**The sheet with the new patients, a row each**")
    for name, table in keys.get("tables", {}).items():
        if "sheet" in table:
            st.markdown(f"**The sheet with their {literal(name)}**")


def _unscored(scored: Predictions) -> Issue:
    """The commonest reasons why stays got no prediction, and the gaps that the user may waive."""
    reasons = scored.problems.value_counts()
    lines = [
        Message(
            "\n{count} {stays}: {reason}",
            count=Count(count),
            stays="stay" if count == 1 else "stays",
            reason=Value(reason),
        )
        for reason, count in reasons.head(3).items()
    ]
    cause = Message(
        "No prediction for {count} of {total} stays, {why}.",
        *lines,
        count=Count(reasons.sum()),
        total=Count(scored.table["id"].nunique()),
        why="at some or all hours" if scored.model.card.rolling else "since the model cannot vouch for them",
    )
    remedies = [*map(beyond_range, scored.beyond), *map(do_without, scored.gaps)]
    return Issue("unscored", cause, remedies=tuple(remedies[:_MAX_GAPS]))


def _scored(model: Model, given: Uploads | FromCohort, answers: dict[str, Any], key: tuple[str, ...]) -> Predictions:
    """The result or the refusal is kept, so that no other click reads the files again."""
    if st.session_state.get("scored", (None,))[0] != key:
        with st.spinner("Scoring"), tempfile.TemporaryDirectory(dir=home()) as folder:
            try:
                st.session_state["scored"] = key, given.score(model, answers, Path(folder))
            except InputError as refusal:
                st.session_state["scored"] = key, refusal
    if isinstance(result := st.session_state["scored"][1], InputError):
        raise result
    return result


def _predictions(scored: Predictions, link: Link) -> None:
    table, problems = scored.table, (scored.table["problem"] != "").any()
    left, right = st.columns([3, 2] if problems else [2, 3], gap="large")
    with left:
        st.subheader(f"{link.noun.capitalize()}s", anchor=False)
        value = (
            st.column_config.ProgressColumn("Risk", format="%.1f%%", min_value=0, max_value=100)
            if link.is_risk
            else st.column_config.NumberColumn("Prediction", format="%.2f")
        )
        shown = table.assign(prediction=table["prediction"] * link.display_factor)
        columns = {"id": "Stay", "prediction": value, "problem": "Problem" if problems else None}
        shown = shown.sort_values("problem", key=lambda texts: texts == "", kind="stable")
        st.dataframe(shown, hide_index=True, column_config=columns, placeholder="")
        download(table, f"{link.noun}s")
    with right:
        rows = table["prediction"].dropna().sort_values(ascending=False).index.tolist()
        row = st.selectbox("Explain the stay", rows, format_func=table["id"].tolist().__getitem__)
        show(exhibits.drivers(scored, row, link.is_risk), "file")


def give(answers: dict[str, Any], _: Issue, remedy: Remedy) -> None:
    """Add a remedy's keys to what the user has said about the files."""
    answers.update(remedy.merged(answers))


def mapping_form(
    card: Card, names: dict[str, str], columns: dict[str, list[str]], typical: dict[str, str], answers: dict[str, Any]
) -> None:
    """`names` has the column that each of the model's variables is read from now, and `columns` their few values.

    `typical` has each column's usual values, which are shown beside the model's."""
    first, second, third = st.columns(3)
    variables = [name for name in card.codebook.columns if name not in card.codes]
    variables.sort(key=lambda name: name in names)
    name = first.selectbox("The model's variable", variables, None)
    if name is None:
        return
    entry, profile, own = card.codebook.columns[name], card.reference.profiles[name], list(columns)
    column = second.selectbox("is my column", own, own.index(names[name]) if names.get(name) in own else None, key=name)
    if column is None:
        return
    trained = ", ".join(known_codes(card, name)) or (profile.quartiles and around(profile.quartiles, entry.unit))
    first.caption(literal(f"In training: {trained or entry.unit or 'no unit is known'}"))
    second.caption(literal(f"In your file: {typical.get(column, 'no values')}"))
    match: dict[str, Any] = {"to": name}
    unit, key = None, f"map:{name}:{column}"
    if (levels := entry.categories or profile.codes) and columns[column]:
        for value in columns[column]:
            same = levels.index(value) if value in levels else None  # type: ignore[arg-type]
            label = literal(f"{value} means")
            if (level := third.selectbox(label, levels, same, key=f"{key}:{value}")) is not None:
                match.setdefault("values", {})[value] = level
    elif entry.measure and entry.unit and len(units := dictionary()[entry.measure].all_units) > 1:
        unit = third.selectbox("which is in", units, units.index(entry.unit), key=f"{key}:unit")
    elif entry.type == "number":
        match["scale"] = third.number_input("multiplied by", value=1.0, format="%g", key=f"{key}:scale")

    def apply() -> None:
        others = {old: each for old, each in answers.get("match", {}).items() if each["to"] != name}
        answers["match"] = others | {column: match}
        # The model's own unit is only the field's default, so the values are still compared.
        stated = {old: each for old, each in answers.get("units", {}).items() if old != column}
        answers["units"] = stated | ({column: unit} if unit and unit != entry.unit else {})

    st.button("Use this match", type="primary", on_click=apply)
