import numpy as np
import pandas as pd
import pytest

from cts_core.data.simulated import PHENOTYPES, simulate
from cts_core.methods import METHODS
from cts_core.studies.design import design
from cts_core.studies.study import Study, presets
from cts_core.workspace import demo, jobs, store, uploads
from cts_core.workspace.approaches import APPROACHES
from tests.ui.train_page import keep, start
from tests.ui.widgets import choose, find, press, words


@pytest.fixture(autouse=True)
def _no_training(home, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: None)


@pytest.fixture
def page(open_page):
    demo.cohort(300)
    page = open_page("2_Train.py")
    choose(page, "multiselect", "Your patients: hospital", ["B"])
    return page


def one_table(seed=0):
    return simulate(300, seed).stays[["age", "weight", "sex", "mortality", "aki", "icu_days"]]


def test_the_default_is_the_recommended_method_with_fair_baselines(page):
    assert find(page.button, "Start training").disabled
    study = start(page)
    assert (study.target.outcomes, study.source.where) == (["mortality"], {"hospital": ["A"]})
    assert study.methods[0] == "auto" and {"as-is", "linear", "xgboost"} <= set(study.methods)
    assert study.protocol.kind == "k-fold"


@pytest.mark.slow
@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("name", [name for name in APPROACHES if name != "auto"])
def test_every_approach_starts_a_study_that_can_run(page, name, paper):
    approach = APPROACHES[name]
    choose(page, "radio", "Approach", approach.label)
    if name != "da":
        choose(page, "selectbox", "Your patients", "")
    if approach.sources[:1] == ("outcomes",):
        choose(page, "multiselect", "Outcomes to learn from", list(PHENOTYPES[:2]))
    choose(page, "toggle", "Use the paper's own settings", paper)
    study = start(page)
    assert design(study).splits and study.methods[0] == approach.methods[0]
    assert study.preset == (approach.preset if paper else None)
    assert (study.protocol.kind == "by-period") == (name == "drift")
    if paper:
        assert study.protocol.repeats == presets()[approach.preset]["protocol"]["repeats"]
    else:
        assert any(METHODS[method].role == "local" for method in study.methods[1:])


@pytest.mark.parametrize(("name", "reason"), [("task", "over time"), ("esn", "over time"), ("drift", "year or date")])
def test_it_says_why_a_cohort_cannot_use_an_approach(open_page, name, reason):
    keep("ward", one_table())
    page = open_page("2_Train.py")
    choose(page, "radio", "Approach", APPROACHES[name].label)
    assert reason in page.info[0].value and not page.checkbox


def test_the_confirmed_predictors_are_exactly_what_a_model_sees(open_page):
    keep("ward", one_table())
    page = open_page("2_Train.py")
    choose(page, "radio", "Borrow from", "nothing")
    assert find(page.pills, "Columns").value == ["age", "weight", "sex", "aki"]
    choose(page, "checkbox", "I confirm", True)
    choose(page, "pills", "Columns", ["age", "weight", "sex", "icu_days"])
    assert find(page.button, "Start training").disabled
    choose(page, "pills", "Columns", ["age", "weight", "sex"])
    assert not find(page.button, "Start training").disabled

    choose(page, "multiselect", "Outcomes to predict", ["weight"])
    assert find(page.pills, "Columns").value == ["age", "sex"]
    assert design(start(page)).target.inputs.variables == ["age", "sex"]


def test_a_giveaway_blocks_the_start_until_it_is_left_out(open_page):
    keep("ward", one_table().assign(flag=lambda table: table["mortality"] * 5))
    page = open_page("2_Train.py")
    choose(page, "radio", "Borrow from", "nothing")
    choose(page, "checkbox", "I confirm", True)
    assert "flag" in page.warning[0].value and find(page.button, "Start training").disabled
    press(page, "Leave it out")
    press(page, "Start training")
    assert "flag" in store.runs()[0].study.cohort.ignore


def test_the_user_names_the_event_of_an_outcome_in_words(open_page):
    keep("ward", one_table().assign(mortality=lambda table: table["mortality"].map({0: "home", 1: "morgue"})))
    page = open_page("2_Train.py")
    assert "which value of mortality is the event" in words(page)
    choose(page, "selectbox", "Which value", "morgue")
    choose(page, "radio", "Borrow from", "nothing")
    assert start(page).target.event == {"mortality": "morgue"}


def test_another_cohort_and_another_outcome_together(open_page):
    other, _ = keep("elsewhere", one_table(1)), keep("ward", one_table())
    page = open_page("2_Train.py")
    choose(page, "radio", "Approach", APPROACHES["itl"].label)
    choose(page, "radio", "Borrow from", "cohort")
    choose(page, "multiselect", "Their outcomes", ["aki"])
    source = start(page).source
    assert (source.cohort.stays, source.outcomes) == (other.cohort.stays, ["aki"])


def test_one_table_is_enough_for_inductive_transfer(open_page):
    keep("ward", one_table())
    page = open_page("2_Train.py")
    choose(page, "radio", "Approach", APPROACHES["itl"].label)
    choose(page, "multiselect", "Outcomes to learn from", ["aki"])
    study = start(page)
    assert study.methods[0] == "itl" and study.source.describe(str) == "the outcome “aki” of the same patients"
    assert store.runs()[0].name.endswith("does borrowing from aki help to predict mortality in ward?")


def test_a_score_column_as_the_source_is_no_predictor(open_page):
    keep("ward", one_table().assign(saps=lambda table: table["age"] // 2))
    page = open_page("2_Train.py")
    choose(page, "radio", "Borrow from", "score")
    choose(page, "selectbox", "Column with the score", "saps")
    assert "saps" not in find(page.pills, "Columns").options
    assert start(page).source.score == "saps"


def test_a_source_as_it_is_says_that_it_tests_everyone_and_does(page):
    choose(page, "multiselect", "Methods", ["as-is"])
    assert "so all are tested" in words(page)
    plan = design(start(page))
    assert sum(len(split.test) for split in plan.splits) == len(plan.target.tables)


def test_a_file_that_is_no_model_is_refused_and_not_kept(page):
    choose(page, "radio", "Borrow from", "file")
    choose(page, "file_uploader", "Model file", ("model.cts", b"not a model", "application/zip"))
    assert "model.cts" in words(page) and page.error and not uploads.models()


def test_the_slider_and_settings_reach_the_study(page):
    choose(page, "select_slider", "Share of your training patients", (0.25, 0.5))
    choose(page, "text_input", "Repeats", 2)
    choose(page, "selectbox", "Change a method's own settings", "linear")
    choose(page, "selectbox", "Summaries of measurements", "paper")
    choose(page, "selectbox", "Change a method's own settings", "xgboost")
    study = start(page)
    assert (study.protocol.fractions, study.protocol.repeats) == ([0.25, 0.5], 2)
    assert study.settings == {"linear": {"features": "paper"}}


@pytest.mark.slow
def test_the_settings_form_shows_every_method_without_changing_it(page):
    chosen = list(
        METHODS.keys() & {name for name in METHODS if METHODS[name].label in find(page.multiselect, "Methods").options}
    )
    choose(page, "multiselect", "Methods", chosen)
    for name in filter(lambda name: METHODS[name].model_fields, chosen):
        choose(page, "selectbox", "Change a method's own settings", name)
    assert len(chosen) > 20 and start(page).settings == {}


def test_several_hospitals_ask_for_yours_and_propose_the_others(open_page):
    keep("three", one_table().assign(Centre=["north", "south", "west"] * 100))
    page = open_page("2_Train.py")
    assert "Your patients: Centre is" in words(page) and not page.radio
    choose(page, "multiselect", "Your patients: Centre", ["south"])
    assert start(page).source.where == {"Centre": ["north", "west"]}


def test_a_lone_table_is_not_proposed_an_intensive_care_model(open_page):
    keep("ward", one_table())
    assert find(open_page("2_Train.py").radio, "Borrow from").value == "nothing"
    keep("clinic", one_table(1))
    assert find(open_page("2_Train.py").radio, "Borrow from").value == "cohort"


@pytest.mark.slow
def test_every_choice_survives_leaving_and_a_reload_and_goes_with_the_cohort(open_page, home):
    cohort = keep("ward", one_table())
    page = open_page("2_Train.py")
    for kind, label, value in [
        ("text_input", "Repeats", 2),
        ("text_input", "Folds", 4),
        ("text_input", "Seed", 9),
        ("text_input", "Exact shares", "2%, 25%, 50%, 100%"),
        ("select_slider", "Share", (0.02, 0.5)),
        ("multiselect", "Methods", ["linear"]),
        ("pills", "Columns", ["age", "sex"]),
        ("checkbox", "I confirm", True),
        ("text_input", "Name of the study", "Mine"),
    ]:
        choose(page, kind, label, value)
    page.switch_page("pages/3_Compare.py").run().switch_page("pages/2_Train.py").run()
    assert find(page.text_input, "Seed").value == "9" and find(page.selectbox, "Cohort").value == cohort.key

    press(open_page("2_Train.py"), "Start training")
    (run,) = store.runs()
    protocol = run.study.protocol
    assert (protocol.repeats, protocol.folds, protocol.seed, protocol.fractions) == (2, 4, 9, [0.02, 0.25, 0.5])
    assert (run.name, run.study.methods) == ("Mine", ["linear"])
    assert design(run.study).target.inputs.variables == ["age", "sex"]

    page = open_page("2_Train.py")
    choose(page, "text_input", "Name of the study", "Mine again")
    press(page, "Start training")
    assert [each.name for each in store.runs()] == ["Mine again", "Mine"]
    cohort.delete()
    assert not list(home.rglob("choices.json"))


def test_shares_are_read_with_a_decimal_comma(open_page):
    keep("ward", one_table())
    page = open_page("2_Train.py")
    choose(page, "text_input", "Exact shares", "150")
    assert "“Exact shares to train on (%)”" in words(page) and page.error
    choose(page, "text_input", "Exact shares", "12,5%")
    assert start(page).protocol.fractions == [0.125]


@pytest.mark.parametrize("was_proposed", [True, False])
def test_no_cohort_takes_the_place_of_a_deleted_source(open_page, was_proposed):
    older, newer = keep("north", one_table(1)), keep("south", one_table(2))
    source = newer if was_proposed else older
    keep("ward", one_table())
    page = open_page("2_Train.py")
    if not was_proposed:
        choose(page, "selectbox", "Source cohort", source.key)
    assert find(page.selectbox, "Source cohort").value == source.key
    source.delete()
    page = open_page("2_Train.py")
    assert find(page.selectbox, "Source cohort").value is None
    assert "no longer available" in words(page) and not page.checkbox


def test_a_study_is_named_by_its_question_and_its_sources_by_what_they_are(open_page):
    keep("three", one_table().assign(hospital=["A", "B"] * 150, saps=lambda table: table["age"] // 2))
    page = open_page("2_Train.py")
    choose(page, "multiselect", "Your patients: hospital", ["B"])
    press(page, "Add another source")
    assert "same as an earlier one" in words(page)
    page.radio[2].set_value("score").run()
    choose(page, "selectbox", "Column with the score", "saps")
    assert list(start(page).sources) == ["hospital A", "saps"]
    assert store.runs()[0].name == "Does borrowing from hospital A or saps help to predict mortality at hospital B?"


def test_a_setting_out_of_range_names_its_field(open_page):
    keep("ward", one_table())
    page = open_page("2_Train.py")
    choose(page, "text_input", "Repeats", 0)
    assert "“Repeats”" in words(page) and "at least 1, at most 1000" in page.error[0].value
    choose(page, "text_input", "Repeats", 1)
    assert not page.error


def test_a_repeat_keeps_trusted_columns_and_conversions_without_storing_them_in_the_cohorts(open_page):
    other = keep("elsewhere", one_table(1).assign(weight=lambda table: table["weight"] * 2))
    ward = keep("ward", one_table())
    source = {"cohort": other.cohort.with_(match={"weight": {"to": "weight", "scale": 0.5}})}
    cohort = ward.cohort.with_(trusted=["age"], ignore=["icu_days"])
    first = store.start_run(Study(methods=["linear"], cohort=cohort, target={"outcomes": "mortality"}, source=source))
    page = open_page("3_Compare.py", run=first.key)
    press(page, "Repeat with changes")
    page = open_page("2_Train.py", cohort=ward.key)
    choose(page, "text_input", "Seed", 7)
    again = start(page)
    assert (again.protocol.seed, again.cohort.trusted, again.source.cohort.match["weight"].scale) == (7, ["age"], 0.5)
    assert not any(each.cohort.match or each.cohort.trusted for each in store.cohorts())


@pytest.mark.slow
@pytest.mark.parametrize("experiment", [demo.DEMO, *demo.PAPERS], ids=lambda each: each.title)
@pytest.mark.exhaustive
def test_an_experiment_is_one_click_and_can_be_repeated_with_changes(open_page, experiment):
    page = open_page("app.py")
    choose(page, "text_input", "Simulated stays", 400)
    press(page, "Run the demo" if experiment is demo.DEMO else experiment.title)
    (first,) = store.runs()

    page = open_page("3_Compare.py")
    press(page, "Repeat with changes")
    page.switch_page("pages/2_Train.py")
    choose(page, "text_input", "Seed", 7)
    again, expected = start(page), first.study.with_(protocol=first.study.protocol.with_(seed=7))
    expected = design(expected).study  # The form names the protocol that the first study left open.
    assert len(store.runs()) == 2
    assert again.model_dump(include={"methods", "protocol", "settings", "preset", "target"}) == expected.model_dump(
        include={"methods", "protocol", "settings", "preset", "target"}
    )
    for ours, theirs in zip(design(again).datasets, design(expected).datasets, strict=True):
        pd.testing.assert_frame_equal(ours.inputs.stays, theirs.inputs.stays)
        assert ours.inputs.series == theirs.inputs.series and list(ours.outcomes) == list(theirs.outcomes)


def test_one_switch_on_train_tests_every_site(open_page):
    demo.cohort(300)
    page = open_page("2_Train.py")
    choose(page, "toggle", "Test each site in turn", True)
    choose(page, "checkbox", "I confirm", True)
    press(page, "Start training")
    study = store.runs()[0].study
    assert (study.protocol.kind, study.protocol.repeats_at(0.5), study.cohort.site) == ("by-site", 1, "hospital")
    assert study.methods == ["as-is", "recalibrated"] and study.source.other_sites and not study.target.where
    assert "hospital" not in study.cohort.variables


@pytest.mark.slow
def test_a_match_with_one_cohort_does_not_follow_the_source_to_another(open_page):
    draw = np.random.default_rng(0)

    def cohort(name, column, scale):
        values = {"age": draw.integers(20, 90, 300), column: scale * draw.lognormal(0, 0.3, 300)}
        return keep(name, pd.DataFrame(values | {"died": draw.integers(0, 2, 300)}).round(2))

    donor, north, south = cohort("donor", "scr", 1), cohort("north", "creatinine", 88), cohort("south", "creatinine", 1)
    for target, scale in ((north, 88.4), (south, 1)):
        page = open_page("2_Train.py", cohort=target.key)
        choose(page, "radio", "Borrow from", "cohort")
        choose(page, "selectbox", "Source cohort", donor.key)
        press(page, "Confirm these matches")
        assert start(page).source.cohort.match["scr"].scale == scale
    assert not store.find_cohort(donor.key).cohort.match
