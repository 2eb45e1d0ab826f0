"""The Train page's form for a published equation: its terms, their columns and units, and a worked patient."""

from dataclasses import dataclass

import numpy as np
import streamlit as st

from cts_core.data.dictionary import recognise
from cts_core.data.expressions import Expression, quote_name, quote_text
from cts_core.data.outcomes import meaning, spelling
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.features.base import Column
from cts_core.features.terms import LEVELS, name_of, split_name
from cts_core.models.equation import Equation, Example, shipped
from cts_core.sources.equation import ColumnMapping, PublishedEquation
from cts_core.sources.equation.coding import FLAG, MISSING, MOST_LISTED, Coding, held, in_words, is_plain
from cts_core.sources.equation.columns import assumptions
from cts_core.ui.shared.choices import kept, recall, remember, sticky
from cts_core.ui.shared.study.pasted import LINKS, ask_pasted, constant, listing
from cts_core.ui.shared.study.scope import ask_scope
from cts_core.ui.shared.study.steps import Choices, Keys, Unfinished
from cts_core.ui.shared.text import literal
from cts_core.ui.shared.widgets import table

_EARLIER, _PASTED, _FILE, _FORMULA = "As in the earlier study", "Type or paste one", "From a file", "A formula"
_FEW_VALUES = 12
_ROWS_SHOWN = 25


@dataclass(frozen=True)
class EquationForm:
    local: Choices
    target: Keys
    earlier: PublishedEquation | None

    @property
    def key(self) -> str:
        return f"{self.local.key}:equation"

    def ask(self) -> Keys:
        """The keys of `[source]`."""
        known = {name: Equation.load(name) for name in shipped()}
        titles = {name: each.title for name, each in known.items()}
        options = [*([_EARLIER] if self.earlier else []), _PASTED, _FILE, *known]
        look = {"format_func": lambda name: titles.get(name, name)}
        choice = sticky(st.selectbox, "Which equation", options, options[0], self.key, **look)
        if self.earlier and choice == _EARLIER:
            equation = self.earlier.published
            known[choice] = equation
            _show(equation)
        else:
            equation = known.get(choice) or (self._pasted() if choice == _PASTED else self._uploaded())
        if choice == _PASTED:
            equation = ask_scope(equation, self.earlier.published if self.earlier else None, f"{self.key}:scope")
        elif scope := [each.words for each in equation.scope.conditions() if each.kind != "coding"]:
            st.caption(literal(f"Patients are counted out unless they have {'; '.join(scope)}."))
        if equation.title:
            st.caption(literal(f"{equation.title}. {equation.reference}"))
        equation = self._worked_patient(equation)
        columns, units = self._columns(equation, self.earlier.columns if self.earlier else {})
        if units != equation.units:
            equation = equation.with_(units=units)
        as_given = self.earlier.equation if self.earlier and choice == _EARLIER else choice
        keys = {"equation": as_given if equation == known.get(choice) else equation}
        return keys | ({"columns": columns} if columns else {})

    def _uploaded(self) -> Equation:
        about = "A .toml file from the Compare page, here or at another hospital."
        upload = st.file_uploader("Equation file", key=f"{self.key}:upload", help=about)
        if upload and recall(f"{self.key}:received") != upload.file_id:
            remember(f"{self.key}:file", upload.getvalue().decode("utf-8-sig", "replace"))
            remember(f"{self.key}:received", upload.file_id)
        if not (text := recall(f"{self.key}:file")):
            raise Unfinished("Upload an equation file.")
        return Equation.from_toml(text, "This file")

    def _pasted(self) -> Equation:
        return ask_pasted(self.local, self.target, self.earlier.published if self.earlier else None, self.key)

    def _worked_patient(self, equation: Equation) -> Equation:
        """The equation, with the user's worked patient if they have given one that it reproduces."""
        if len(equation.names) > _ROWS_SHOWN:
            return equation
        given, values = equation.example.values if equation.example else {}, {}
        with st.expander("Check it on a worked patient"):
            st.caption("Enter the patient from the paper, in the paper's units, with 1 for yes and 0 for no.")
            with st.container(horizontal=True):
                for name in equation.names:
                    label = literal(name + (f" ({equation.units[name]})" if name in equation.units else ""))
                    default, key = spelling(given.get(name, "")), f"{self.key}:patient:{name}"
                    if typed := kept(st.text_input, label, default, key, width=170).strip():
                        values[name] = _value(typed)
            if len(values) < len(equation.names):
                return equation
            if unmet := equation.unmet(values):
                st.markdown(literal(f"The equation gives this patient nothing: it needs {unmet[0]}."))
                return equation
            found = equation.predict(values)
            is_risk = equation.outcome_link.is_risk
            if np.isnan(found):
                raise InputError("A term has no value for the worked patient, as with the logarithm of 0.")
            st.markdown(f"The equation gives **{f'a risk of {found:.2%}' if is_risk else f'{found:.4g}'}**.")
            if equation.example:
                if values == given:
                    st.caption(f"The paper gives {equation.example.result:{'.1%' if is_risk else 'g'}}.")
                return equation
            look = {"format": "%g", "width": 170, "value": None}
            label = "The paper's result" + (" (%)" if is_risk else "")
            if (result := kept(st.number_input, label, None, f"{self.key}:result", **look)) is None:
                return equation
            example = Example(values=values, result=round(result / 100, 10) if is_risk else result)
            if not (mismatch := equation.mismatch(example)):
                st.success("That agrees with the paper.")
                return equation.with_(example=example)
        raise InputError(mismatch)

    def _columns(self, equation: Equation, earlier: dict[str, ColumnMapping]) -> tuple[Keys, dict[str, str]]:
        """`[source.columns]`, starting from the `earlier` ones, and the equation's `units`.

        Every variable is shown before a gap is reported.
        """
        st.caption("Where your cohort has its variables:")
        columns, units, gaps = {}, dict(equation.units), []
        for variable in equation.variables:
            with st.container(horizontal=True, vertical_alignment="bottom"):
                try:
                    reading = self._reading(variable, equation, earlier.get(variable))
                except Unfinished as gap:
                    gaps.append(gap)
                    continue
            if wanted := reading.pop("wanted", None):
                units[variable] = wanted
            if reading != {"value": quote_name(variable)}:
                columns[variable] = reading if len(reading) > 1 else reading["value"]
        if gaps:
            raise gaps[0]
        return columns, units

    def _reading(self, variable: str, equation: Equation, earlier: ColumnMapping | None) -> Keys:
        tables, key = self.local.tables, f"{self.key}:variable:{variable}"
        is_series = variable not in equation.names
        barred = {*self.target["outcomes"], *self.local.cohort.excluded() - set(self.local.cohort.ignore)}
        options = [name for name in (tables.series if is_series else tables.variables) if name not in barred]
        look = {"index": None, "width": 260, "help": literal(equation.meanings.get(variable, "")) or None}
        default = _likeliest(variable, options)
        if variable in equation.flags:
            default = default or _likeliest(variable.partition(": ")[0], options)
        others = [] if is_series else [_FORMULA]
        everyone = f"Not recorded: all are {equation.assumed[variable]}" if variable in equation.assumed else None
        if everyone:
            others.append(everyone)
            default = everyone if variable in assumptions(equation, {}, tables) else default
        if earlier:
            default = next((name for name in options if quote_name(name) == earlier.value), _FORMULA)
        column = sticky(st.selectbox, literal(variable), options + others, default, key, **look)
        if everyone and column == everyone:
            is_implied = variable in assumptions(equation, {}, tables)
            return {"value": quote_name(variable) if is_implied else quote_text(equation.assumed[variable])}
        if column is None:
            raise Unfinished(f"Choose the column for “{variable}”.")
        if column == _FORMULA:
            look = {"placeholder": 'age >= 65, or sex == "F"', "help": "It must give the value in the equation's unit."}
            written = earlier.value if earlier else ""
            if not (formula := kept(st.text_input, "Formula", written, f"{key}:formula", **look).strip()):
                raise Unfinished(f"Write the formula for “{variable}”.")
            if earlier and earlier.unit and formula == written:
                st.caption(literal(f"It is in {earlier.unit}."))
                return earlier.as_written()
            if earlier and earlier.values and formula == written:
                st.caption(literal(f"{in_words(earlier.values)}."))
                return earlier.as_written()
            return {"value": Expression(formula).text}
        key, value = f"{key}:{column}", quote_name(column)
        if not (is_series or column in tables.stays):
            about = "Of the measurements up to the prediction time."
            statistic = sticky(
                st.selectbox, "Which value", LEVELS, None, f"{key}:value", index=None, help=about, width=170
            )
            if statistic is None:
                raise Unfinished(f"Say which value of {column} the equation takes.")
            value = name_of(Column(column, statistic))
        elif not is_series and (variable in equation.flags or variable in equation.categories):
            allowed = tuple(equation.categories.get(variable, FLAG))
            stated = earlier.values if earlier and column == default else {}
            is_category = variable in equation.flags and ": " in variable  # Such as "Sex: male", from a pasted table.
            meanings = _meanings(Coding(value, tables.stays[column], allowed, stated), key, is_category)
            return {"value": value} | ({"values": meanings} if meanings else {})
        elif earlier and earlier.values and column == default:
            st.caption(literal(f"{in_words(earlier.values)}."))
            return earlier.as_written()
        elif not is_series and (categories := self._counted_as_one(variable, column, equation, key)):
            return {"value": f"{value} in ({', '.join(map(quote_text, categories))})"}
        ours = earlier.unit if earlier and column == default else None
        return _with_units(value, variable, column, equation.units.get(variable), ours, tables, key)

    def _counted_as_one(self, variable: str, column: str, equation: Equation, key: str) -> list[str]:
        """For a column of categories or codes that the terms take as a number: the values that make it 1."""
        values, stays = self.local.values(column), self.local.tables.stays
        texts = [*equation.texts, *filter(None, [equation.applies_to])]
        reading = [Expression(text) for text in texts if variable in Expression(text).columns]
        compared = any(term.tests_values for term in reading)
        is_text = not self.local.tables.is_numeric(column)
        is_itself = set(values) <= {"0", "1"} and variable.casefold() == column.casefold()
        if compared or is_itself or (not is_text and stays[column].nunique() > _FEW_VALUES):
            return []
        is_yes_or_no = {meaning(value) for value in values} <= {"0", "1"}
        default = [value for value in values if is_yes_or_no and meaning(value) == "1"]
        look = {"placeholder": "Choose" if is_text else "Use the number itself", "width": 350}
        chosen = sticky(st.multiselect, "Counts as 1 when it is", values, default, f"{key}:ones", **look)
        if is_text and not chosen:
            raise Unfinished(f"Say which values of {column} count as 1 for “{variable}”.")
        return chosen


def _meanings(coding: Coding, key: str, is_category: bool) -> dict[str, str]:
    """What each value of a flag or a category means. Nothing is asked if all of them speak for themselves.

    None does for a flag that `is_category`: a column's 1 or "yes" need not be the category that the flag names."""
    values = held(coding.column)
    if not (coding.unstated.any() or coding.stated or is_category) or len(values) > MOST_LISTED:
        return dict(coding.stated)
    known = {value.casefold(): meant for value, meant in coding.meanings.items() if coding.stated or is_plain(value)}
    if is_category and not coding.stated:
        known = {}
    look = {"index": None, "width": 150, "format_func": lambda meant: "not recorded" if meant == MISSING else meant}
    meanings = {}
    for value in values:
        label = literal(f"“{value}” means")
        default = known.get(value.casefold())
        meanings[value] = sticky(st.selectbox, label, [*coding.allowed, MISSING], default, f"{key}:{value}", **look)
    if None in meanings.values():
        raise Unfinished(f"Say what each value of {coding.column.name} means.")
    return meanings


def _with_units(
    value: str, variable: str, column: str, stated: str | None, earlier: str | None, tables: Tables, key: str
) -> Keys:
    """A column's reading. For a variable with a unit, it has the column's `unit` and the one that is `wanted`.

    `stated` is the equation's own unit, and `earlier` the one that an earlier study gave the column.
    """
    named, ours = recognise(variable) or recognise(column), tables.units.get(column)
    units = named.variable.all_units if named and tables.is_numeric(column) else list(filter(None, [stated]))
    if not units:
        return {"value": value}
    usual = units[0] if named and len(named.variable.units) == 1 else None  # Such as years, for an age.
    look = {"index": None, "width": 170}
    default = (named and named.unit) or usual
    wanted = stated or sticky(st.selectbox, "Unit in the equation", units, default, f"{key}:theirs", **look)
    offered = list(dict.fromkeys([ours, *units] if ours else units))
    unit = sticky(st.selectbox, "Unit in your data", offered, earlier or ours or usual, f"{key}:ours", **look)
    if stated:
        st.caption(literal(f"The equation takes {stated}."))
    if not (wanted and unit):
        raise Unfinished(f"Choose the units of “{variable}”.")
    return {"value": value, "wanted": wanted} | ({} if unit == ours else {"unit": unit})


def _likeliest(variable: str, columns: list[str]) -> str | None:
    """The column of the same name, or else the only one that the dictionary knows as the same variable."""
    alike = [name for name in columns if name.casefold() == variable.casefold()]
    if not alike and (named := recognise(split_name(variable)[0])):
        alike = [name for name in columns if (own := recognise(name)) and own.variable is named.variable]
    return alike[0] if len(alike) == 1 else None


def _show(equation: Equation) -> None:
    constants = constant(equation) | {"Centre": equation.centre or None}
    given = "".join(f" {name}: {value:g}." for name, value in constants.items() if value is not None)
    st.caption(f"{LINKS[equation.link]} regression.{given} To change it, choose “{_PASTED}”.")
    table(listing(equation.terms))


def _value(typed: str) -> float | str:
    try:
        return float(typed.replace(",", ".").replace("−", "-"))
    except ValueError:
        return typed
