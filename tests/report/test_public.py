"""What a reader of the PDF can work out about its hidden counts."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from cts_core import Cohort, Results, Study, run
from cts_core.data.disclosure import hidden, rounded
from cts_core.message_columns import message_cells, messages_in
from cts_core.messages import Count, Date, Message
from cts_core.migrations import runs as migration
from cts_core.report import clinical, drift, patients, performance
from cts_core.report.public import public
from cts_core.report.public.rates import category_shares, group_rates
from cts_core.report.sections import Sections
from cts_core.studies.results import columns
from cts_core.studies.results.declared import Rows, table
from cts_core.studies.results.selection import Selection
from cts_core.studies.study import Reporting
from tests.runs import write_run

YEARS, ROUTES = [2018, 2019, 2020, 2021], ["elective", "emergency", "transfer"]


def cohort_of(cells, seed=0):
    """`cells` counts the stays of each year and route. Only the route, and a code for it, depend on its rows' split."""
    random = np.random.default_rng(seed)
    stays = pd.DataFrame({"year": np.repeat(YEARS, cells.sum(axis=1))})
    stays["route"] = np.concatenate([np.repeat(ROUTES, row) for row in cells])
    stays["age"] = random.normal(60, 10, len(stays)).round(1)
    return stays.assign(died=(random.random(len(stays)) < 0.3).astype(int), id=stays.index, patient=stays.index)


def run_of(folder, stays, **cohort):
    folder.mkdir(exist_ok=True)
    stays.to_csv(folder / "stays.csv", index=False)
    variables = [name for name in stays if name not in ("id", "patient", "year", "died")]
    study = Study(
        methods=["linear"],
        cohort=Cohort(stays=folder / "stays.csv", id="id", period="year", variables=variables, **cohort),
        target={"outcomes": ["died"]},
        protocol={"kind": "by-period", "fractions": [1], "repeats": 1},
    )
    return run(study, folder / "run")


def printed_tables(results, *keys, **options):
    sections = Sections(public(results), Reporting(**options))
    blocks = [block for key in keys for block in sections.write(key) if block["kind"] == "table"]
    return {
        block["title"]: pd.DataFrame([row for group in block["groups"] for row in group], columns=block["header"])
        for block in blocks
    }


def could_be(cell):
    """The least and the greatest count that print as this cell."""
    if cell == "*":
        return 1, 10
    counts = np.arange(2000)
    matches = counts[(rounded(counts) == float(cell)) & ~hidden(counts)]
    assert len(matches), f"{cell} is not a rounded count"
    return matches[0], matches[-1]


def known_from(tables):
    """Every printed count and share of years and routes, as bounds on sums of the cells."""
    by_year, overall = tables["Patients by period"], tables["Characteristics"].set_index("Value")["Local"]
    year, route = np.indices((len(YEARS), len(ROUTES))).reshape(2, -1)
    facts = [(route == at, could_be(overall[name].split()[0])) for at, name in enumerate(ROUTES) if name in overall]
    facts.append((year >= 0, could_be(tables["Stays and events"]["Local"][0].split()[0])))
    for at, row in by_year.iterrows():
        facts.append((year == at, could_be(row["Stays"])))
        for place, name in enumerate(ROUTES):
            if share := row.get(f"route: {name} (%)"):
                count = float(share) / 100 * float(row["Stays"])
                assert count == pytest.approx(round(count), abs=0.2)
                facts.append(((year == at) & (route == place), could_be(round(count))))
    sums, bounds = zip(*facts, strict=True)
    return LinearConstraint(np.array(sums, float), *np.transpose(bounds))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_no_hidden_cell_can_be_solved_for(tmp_path, seed):
    random = np.random.default_rng(seed)
    cells = np.c_[random.integers(20, 70, (4, 2)), random.integers(1, 11, 4)]
    cells[seed % 4, 2] += 15
    tables = printed_tables(run_of(tmp_path / "real", cohort_of(cells)), "patients", "drift")
    known, small = known_from(tables), hidden(cells).ravel()
    assert ((known.lb <= known.A @ cells.ravel()) & (known.A @ cells.ravel() <= known.ub)).all()
    # The reader is even told which cells are the small ones.
    limits = Bounds(np.where(small, 1, 11), np.where(small, 10, np.inf))
    for cell in np.eye(cells.size)[small]:
        least, most = (milp(sign * cell, constraints=known, bounds=limits, integrality=1).x @ cell for sign in (1, -1))
        assert most - least >= 3


def test_cohorts_that_differ_in_their_hidden_cells_print_the_same(tmp_path):
    cells = np.array([[41, 52, 7], [38, 60, 5], [44, 49, 10], [30, 47, 21]])
    moved = np.array([[1, 2, -3], [-1, -2, 3], [0, 0, 0], [0, 0, 0]])
    printed = []
    for name, each in {"one": cells, "other": cells + moved}.items():
        stays = cohort_of(each).assign(coded=lambda rows: np.where(rows["route"] == "transfer", 2, 1))
        results = run_of(tmp_path / name, stays, numbers=["coded"])
        tables = printed_tables(results, "patients", "drift")
        tables["shift"] = drift.shift(public(results)).table.set_index("Variable").drop(index="coded", errors="ignore")
        printed.append(tables)
    by_period = printed[0]["Patients by period"]
    assert by_period["route: transfer (%)"].tolist() == ["", "", "", "20"]
    for title in ["Stays and events", "Characteristics", "Event rate by period", "shift"]:
        pd.testing.assert_frame_equal(printed[0][title], printed[1][title])
    pd.testing.assert_frame_equal(*(tables["Patients by period"].drop(columns="coded") for tables in printed))
    assert not np.isclose((by_period["coded"].astype(float) - 1)[:3] * 100, cells[:3, 2], atol=0.3)[:2].any()


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """One patient has 30 stays, a ward, a test and a year to himself. Smoking is blank in three stays."""
    stays = cohort_of(np.full((4, 3), 70))
    own = stays.index >= len(stays) - 30
    stays = stays.assign(
        patient=np.where(own, -1, stays["patient"]),
        year=np.where(own, 2037, stays["year"]),
        ward=np.where(own, "Zebediah", np.where(stays.index % 2, "north", "south")),
        assay=np.where(own, 7431.5, np.nan),
        smoker=np.where(stays.index < 3, None, np.where(stays.index < 803, "current", "never")),
    )
    return run_of(tmp_path_factory.mktemp("awkward"), stays, patient="patient", trusted=["ward", "assay"])


@pytest.mark.slow
@pytest.mark.parametrize("format_1", [False, True])
def test_nothing_rests_on_one_patients_many_stays(awkward, format_1):
    awkward = Results(awkward.folder)
    if format_1:  # It counted stays alone.
        del awkward.table("characteristics")["target_patients"], awkward.table("shift")["patients"]
    sections = Sections(public(awkward), Reporting(subgroups=["ward", "assay", "year"]))
    blocks = [block for key in sections.wanted for block in sections.write(key)]
    drawn = [text for block in blocks for text in re.findall(r">([^<]+)</text>", block.pop("svg", ""))]
    text = re.sub(r"\w{16,}", "", str([blocks, drawn]))  # The digest could hold any digits.
    assert "north" in text
    assert not re.findall(r"Zebediah|7,?43[012]\b|2037", text)


def test_a_few_blanks_do_not_hide_a_large_count(awkward):
    row = printed_tables(awkward, "patients")["Characteristics"].set_index("Value").loc["current"]
    assert row[["Local", "Missing"]].tolist() == ["800 (95%)", "*"]


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("run"), {"linear": 1.0}, stays=1237, fractions=(0.1234, 1.0))


def test_scores_are_exact_and_counts_are_rounded(scored):
    shown = public(scored)
    for exhibit in (clinical.at_threshold, performance.scores):
        pd.testing.assert_frame_equal(exhibit(shown, "death").readable(), exhibit(scored, "death").readable())
    size = scored.record.test_size("death")
    assert performance.precision_recall(shown, "death").figure.data[-1].y[0] == pytest.approx(size.events / size.stays)
    assert performance.learning_curve(shown, "death").figure.layout.xaxis.ticktext == ("12.34%<br>620", "100%<br>5,000")


@pytest.mark.parametrize("curve", ["roc", "precision_recall", "net_benefit"])
def test_a_protected_curve_runs_through_points_of_the_exact_one(scored, curve):
    exact = getattr(scored, curve)("death")
    shown = getattr(public(scored), curve)("death")
    points = shown.dropna()
    assert 10 < len(points) < len(shown)
    assert len(points.merge(exact.drop_duplicates())) == len(points)


def test_a_protected_roc_curve_keeps_its_area(scored):
    roc = public(scored).roc("death").dropna()
    area = np.trapezoid(roc["sensitivity"], roc["false_positive_rate"])
    assert area == pytest.approx(float(scored.record.estimates("death")["linear"].value), abs=0.015)


def test_a_hidden_group_cannot_be_restored_from_the_rates_of_the_others():
    events = pd.Series([36, 7, 123, 0])
    stays = pd.Series([204, 200, 496, 90])
    rates = pd.DataFrame({"rate": events / stays, "low": 0.0, "high": 0.5})
    shown = group_rates(rates, events, stays)
    np.testing.assert_array_equal(shown["rate"], [36 / 204, np.nan, 120 / 500, 0])
    np.testing.assert_array_equal(shown["high"], [0.5, np.nan, np.nan, 0.5])
    pd.testing.assert_frame_equal(group_rates(rates.drop(1), events.drop(1), stays.drop(1)), rates.drop(1))


def test_shares_beside_a_hidden_category_are_left_out_of_a_small_group():
    counts = pd.Series([20, 20, 20, 20, 20, 7, 400, 200, 7])
    groups = pd.Series(np.repeat(["none hidden", "small", "large"], 3))
    shares = category_shares(counts, counts.groupby(groups).transform("sum"), [groups])
    np.testing.assert_allclose(shares, [1 / 3] * 3 + [np.nan] * 3 + [400 / 610, 200 / 610, np.nan])


def test_a_group_with_ten_events_has_no_score(tmp_path):
    results = write_run(tmp_path, {"linear": 1.0}, stays=600)
    tested = results.record.tested.drop_duplicates("patient")
    chosen = [*tested.query("truth == 1")["id"][:10], *tested.query("truth == 0")["id"][:40]]
    units = np.where(results.record.tested["id"].isin(chosen), "east", "west")
    pd.DataFrame({"id": results.record.tested["id"], "unit": units}).to_parquet(tmp_path / "subgroups.parquet")
    assert clinical.subgroups(results, "death", "unit").table["AUROC"].notna().all()
    east, west = printed_tables(results, "subgroups", subgroups=["unit"]).popitem()[1].to_numpy().tolist()
    assert east[1:] == ["east", "50", "*", "not estimable", "not estimable", "*", "*", "*"]
    assert "not estimable" not in west


def test_an_outcome_with_a_hidden_count_has_no_score(tmp_path):
    results = write_run(tmp_path, {"linear": 1.0}, stays=40)
    assert hidden(results.record.test_size("death").events)
    assert len(results.performance("death")) and public(results).performance("death").empty
    assert "Too few" in public(results).verdict("death").headline
    assert not printed_tables(results, "performance", "clinical", "subgroups")


def test_an_undeclared_table_or_column_is_refused(scored, awkward):
    for name in ["predictions", "tested", "scores", "held_out", "fits"]:
        assert not hasattr(public(scored), name)
    with pytest.raises(KeyError, match="declared"):
        public(scored).table("new")
    awkward = Results(awkward.folder)
    for name in ["flow", "periods", "shift"]:
        awkward.table(name)["secret"] = 7
        assert "secret" not in public(awkward).table(name)
    assert "threshold" not in public(scored).record.fits_at(None)


def test_a_new_table_is_protected_by_the_types_of_its_columns(awkward):
    @table(
        period=columns.PERIOD,
        since=columns.DOMAIN,
        metric=columns.METRIC,
        stays=columns.COUNT,
        score=columns.SCORE,
        share=columns.SHARE,
        level=columns.NAME,
        key=columns.PRIVATE,
        note=columns.MESSAGE,
    )
    def new(run, says_who_was_tested=True):
        note = Message("{n} stays since {day}", n=Count(7), day=Date("2020-01-31"))
        row = {"period": "2019", "since": "2037", "metric": "auroc", "stays": 7, "score": 0.7, "share": 0.1}
        row |= {"level": "Zebediah", "key": 1, "undeclared": 2, **message_cells("note", note)}
        rows = pd.DataFrame([row, row | {"period": "2037"}, row | {"metric": "sensitivity"}])
        return Rows(rows, [Selection.of(run, "died")] if says_who_was_tested else [])

    assert new(awkward)["note"].tolist() == ["7 stays since 2020-01-31"] * 3
    shown = new(public(awkward))
    assert shown.dropna(axis=1).to_dict("records") == [
        {
            "period": "2019",
            "since": "[withheld]",
            "metric": "auroc",
            "stays": 5,
            "score": 0.7,
            "note": "* stays since [date]",
        }
    ]
    assert new(public(awkward), says_who_was_tested=False)["score"].isna().all()


def test_the_dashboard_keeps_exact_counts(awkward):
    assert patients.outcomes(awkward).table["Local"][0].startswith("840 stays")
    table = patients.characteristics(awkward.table("characteristics"), awkward.table("flow")).table
    assert table.set_index("Value").loc["never", "Local"] == "37 (4%)"


def test_text_without_its_values_is_withheld(awkward):
    awkward = Results(awkward.folder)
    assert "Stays in the file" in set(public(awkward).table("flow")["step"])
    del awkward.table("flow")["step_message"]
    assert set(public(awkward).table("flow")["step"]) == {"[withheld]"}


def test_the_prose_of_an_older_run_loses_counts_dates_and_ids_but_not_names(scored):
    def shown(name, column, texts):
        rows = migration.table(name, pd.DataFrame({column: texts}), 2, {"cohort": {"id": "mrn"}})
        assert messages_in(rows, column) == texts
        return list(map(public(scored).record.wording.say, messages_in(rows, column)))

    reason = "'CD4 7' has 3 events (1.5%) in 1,200 stays by hour 24 since 2020-01-31; it needs at least 5."
    assert shown("fits.parquet", "problem", [reason, ""]) == [
        "'CD4 7' has * events (*) in * stays by hour 24 since [date]; it needs at least 5.",
        "",
    ]
    steps = ["Aged 18 or over", "MRN != 77", "admitted > '2020-01-31'"]
    assert shown("tables/flow.parquet", "step", steps) == ["Aged 18 or over", "[withheld]", "admitted > '[date]'"]
