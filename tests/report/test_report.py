"""The PDF, as its reader gets it."""

import io
import json
import re
import shutil
import socket
import tomllib
from datetime import date
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

from cts_core import Cohort, Results, Study, run
from cts_core.cli import main
from cts_core.errors import InputError
from cts_core.outcomes import OUTCOMES
from cts_core.outcomes.binary import Binary
from cts_core.report import account, document, patients, performance
from cts_core.report.exhibit import Exhibit
from cts_core.report.pdf import compose, render_pdf
from cts_core.report.public import public
from cts_core.report.sections import SECTIONS
from cts_core.report.study_file import study_file
from cts_core.studies.describe import describe
from cts_core.studies.design import design
from cts_core.studies.study import Reporting
from cts_core.workspace import store

OUTCOME = "décès $x^2$ #emph[y]"
COLUMN = "Μάζα <b>тела</b>"


def pages(content):
    return [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(content)).pages]


def printed(results, *sections, **options):
    return " ".join(pages(render_pdf(results, Reporting(sections=list(sections), **options))))


def study_of(folder, stays=1200, blanks=0, **changes):
    """Random stays of two hospitals. Ten local patients have a ward that is named after one of them."""
    random, rows = np.random.default_rng(1), np.arange(stays)
    mass = random.normal(size=stays)
    event = (random.random(stays) < 1 / (1 + np.exp(1 - 2 * mass))).astype(float)
    table = {
        "id": [f"MRN{row:06}" for row in rows],
        "hospital": np.where(rows < stays / 2 - 37, "B", "A"),
        "admitted": pd.date_range("2031-03-17", periods=stays),
        COLUMN: mass,
        "sex": np.where(rows % 2, "female", "male"),
        "ward": np.where(rows < 10, "Zebediah", np.where(rows % 3, "north", "south")),
        OUTCOME: np.where(rows < blanks, np.nan, event),
        "days": 5 + mass + random.normal(size=stays),
    } | {f"sign{at}": (mass + at * random.normal(size=stays) > 0).astype(int) for at in (1, 2)}
    folder.mkdir(exist_ok=True)
    pd.DataFrame(table).to_csv(folder / "stays.csv", index=False)
    cohort = Cohort(stays=folder / "stays.csv", id="id", admitted="admitted", variables=[COLUMN, "sex", "ward"])
    usual = {
        "methods": ["recalibrated", "as-is", "linear"],
        "target": {"outcomes": [OUTCOME], "where": {"hospital": "B"}},
        "source": {"where": {"hospital": "A"}},
        "protocol": {"kind": "holdout", "fractions": [0.005, 0.3, 1.0], "repeats": 2},
    }
    return Study(cohort=cohort, **usual | changes)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-folder")
    return run(study_of(folder), folder / "run")


@pytest.fixture(scope="module")
def content(results):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", lambda *_: pytest.fail("The report opened a connection."))
        return render_pdf(results, Reporting(title='Étude *Ω* #read("x") Жизнь', authors="@ICU _group_"))


@pytest.mark.slow
def test_two_pages_for_the_committee_come_before_the_appendix(results, content):
    first, second, third, *_ = pages(content)
    verdict, today = public(results).verdict(OUTCOME), date.today()
    byline = f"Study: run · Cohort: stays.csv · Report of {today.day} {today:%B %Y}"
    parts = [byline, verdict.question(), verdict.headline, verdict.figures()[0].value, "Figure 1.", "Why, and how sure"]
    assert sorted(parts, key=first.index) == parts
    assert all(words in second for words in ["Who was studied", "Calibration and net benefit", "Limits"])
    assert third.startswith("Appendix")


def test_nothing_is_shown_twice_and_a_section_alone_is_complete(results):
    def titles(*sections):
        whole = compose(results, Reporting(sections=list(sections)))
        return [block["title"] for block in whole["summary"] + whole["body"] if "caption" in block]

    together, alone = (titles(*first, "patients", "performance", "clinical") for first in (["summary"], []))
    assert len(set(together)) == len(together)
    assert set(alone) == set(together)


def test_characteristics_are_divided_by_outcome(results):
    stays = pd.read_csv(results.study.cohort.stays).query("hospital == 'B'")
    rows = patients.characteristics(results.table("characteristics"), results.table("flow"), by_outcome=True).table
    for heading, own in [("With the event", stays[stays[OUTCOME] == 1]), ("Without it", stays[stays[OUTCOME] == 0])]:
        women = own["sex"] == "female"
        assert rows.set_index("Value").at["female", heading] == f"{women.sum()} ({women.mean():.0%})"
        median = rows.set_index("Variable").at[COLUMN, heading].split()[0].replace("−", "-")
        assert float(median) == pytest.approx(own[COLUMN].median(), rel=0.01)


def test_the_codebook_names_only_the_categories_that_may_be_shown(results):
    text = printed(results, "codebook")
    assert "north, south" in text and "Zebediah" not in text


def test_the_archive_holds_what_the_report_prints_and_no_more(results, tmp_path):
    report = Reporting(sections=["patients"])
    assert main(["report", str(results.folder), "--out", str(tmp_path / "paper.zip"), "--sections", "patients"]) == 0
    with ZipFile(tmp_path / "paper.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert list(files) == [
        *("figure-01-flow-of-stays.pdf", "figure-01-flow-of-stays.png"),
        *("table-01-stays-and-events.csv", "table-02-characteristics.csv", "captions.txt"),
    ]
    text = " ".join(pages(render_pdf(results, report)))
    rows = pd.read_csv(io.BytesIO(files["table-02-characteristics.csv"]), dtype=str, keep_default_na=False)
    assert all(cell in text for cell in rows.to_numpy().ravel())
    assert rows.set_index("Value").at["Other values", "Local"] == "*"
    assert "560 stays" in pages(files["figure-01-flow-of-stays.pdf"])[0]
    assert files["figure-01-flow-of-stays.png"].startswith(b"\x89PNG")
    assert "Table 2. Characteristics. Median" in files["captions.txt"].decode()


@pytest.mark.slow
def test_a_validation_names_its_horizon_and_never_speaks_of_training(tmp_path):
    random = np.random.default_rng(0)
    age = random.normal(60, 10, 500).round()
    hazard = np.exp((age - 60) / 12) / 4000
    onset, lost = random.exponential(1 / hazard), random.exponential(5000, 500)
    stays = {"age": age, "days": np.minimum(onset, lost).round() + 1, "ill": (onset < lost).astype(int)}
    pd.DataFrame(stays | {"risk": 1 - np.exp(-1826 * hazard)}).to_csv(tmp_path / "stays.csv", index=False)
    relapse = {"kind": "time-to-event", "column": "days", "unit": "days", "status": "ill", "horizon": 1826.25}
    cohort = Cohort(stays=tmp_path / "stays.csv", variables=["age"], outcomes={"relapse": relapse})
    study = Study(methods=["as-is"], cohort=cohort, target={"outcomes": ["relapse"]}, source={"score": "risk"})
    results = run(study, tmp_path / "run")
    text = printed(results, *(key for key in SECTIONS if key != "tripod"))
    assert "Predicting “relapse” within 5 years" in text
    chance = performance.precision_recall(results, "relapse").figure.data[-1].y[0]
    assert chance == pytest.approx(results.table("incidence")["event"].iloc[-1], abs=0.005)
    assert re.search(r"age \(years\) \d", text)
    assert not re.findall(r"(?i).{20}(?:train|relies most on|events \(\d+%).{20}", text)


def test_a_calibration_plot_of_one_point_is_left_out(results, monkeypatch):
    bins = results.calibration(OUTCOME).drop_duplicates("method")
    monkeypatch.setattr(results, "calibration", lambda *_: bins)
    monkeypatch.setattr(results, "calibration_curve", lambda *_: bins[:0])
    text = printed(results, "clinical", suppress_small_counts=False)
    assert "Figure 1. Net benefit." in text and "Perfect calibration" not in text


def test_pages_are_numbered_and_figures_are_vectors(content):
    text = pages(content)
    assert all(f"Page {at} of {len(text)}" in page for at, page in enumerate(text, 1))
    assert "Figure 4." in " ".join(text)
    assert not any(page.images for page in PdfReader(io.BytesIO(content)).pages)


def test_it_has_every_section_that_applies(content):
    contents = pages(content)[2]
    assert [key for key, heading in SECTIONS.items() if heading not in contents] == [
        "summary",
        "limits",
        "sites",
        "drift",
    ]


def test_scores_are_the_stored_ones(results, content):
    text = " ".join(pages(content))
    for row in results.scores.query("metric == 'auroc'").itertuples():
        assert f"{row.estimate:.3f} ({row.low:.3f} to {row.high:.3f})" in text


def test_user_text_is_literal(content):
    text = " ".join(pages(content))
    for words in ['Étude *Ω* #read("x") Жизнь', "@ICU _group_", OUTCOME, COLUMN]:
        assert words in text


def test_it_holds_no_id_date_folder_or_rare_name(content):
    assert not re.search(r"MRN\d|203\d-\d\d|private-folder|Zebediah", " ".join(pages(content)))


def test_small_counts_are_shown_only_on_request(results):
    assert "10 (2%)" not in printed(results, "patients")
    shown = printed(results, "patients", suppress_small_counts=False)
    assert "Zebediah 10 (2%)" in shown
    assert "SMALL COUNTS ARE NOT HIDDEN" in shown


def test_a_chosen_subgroup_keeps_a_rare_name_and_count_out(results):
    text = printed(results, "subgroups", subgroups=["ward"])
    assert re.search(r"north .* Smaller groups \* (\*|0) not estimable", text)
    assert "Zebediah" not in text


def test_impossible_fits_and_flattered_calibration_are_explained(results, content):
    text = " ".join(pages(content))
    assert results.problems()["problem"].iloc[0] in text
    assert "flatters calibration" in text


def test_the_appendix_leaves_to_the_authors_what_is_not_printed(results):
    text = printed(results, "tripod")
    assert text.count("all of it") == 52
    assert "Summary" not in text


def test_the_printed_study_file_repeats_the_study(results):
    again = Study.parse(tomllib.loads(study_file(results.study)))
    assert again == results.study.relocated(lambda path: path.name)


def test_ids_and_dates_that_choose_rows_are_withheld(results):
    chosen = {"test_where": {"ID": ["MRN000003"], "admitted": ["2031-03-19"], "sex": ["male"]}}
    printed = tomllib.loads(study_file(results.study.with_(protocol=chosen)))
    assert printed["protocol"]["test_where"] == {"ID": ["[withheld]"], "admitted": ["[withheld]"], "sex": ["male"]}


def test_a_rule_that_names_an_id_or_a_date_is_withheld(results):
    rules = ["id != 'MRN000003'", "admitted > '2031-03-19'", "sex == 'male'"]
    study = results.study.with_(cohort=results.study.cohort.with_(include={"keep": rules}))
    kept = tomllib.loads(study_file(study))["cohort"]["include"]["keep"]
    assert kept == ["[withheld]", "admitted > '[date]'", "sex == 'male'"]


@pytest.mark.slow
def test_a_small_exclusion_cannot_be_had_by_subtraction(tmp_path):
    study = study_of(
        tmp_path, blanks=4, methods=["linear"], source=None, protocol={"kind": "k-fold", "fractions": [1], "repeats": 1}
    )
    text = " ".join(pages(render_pdf(run(study, tmp_path / "run"))))
    assert not re.search(r"(?<![\d.])(563|559|637)(?!\d)", text)
    assert "* excluded" in text
    assert "560 stays" in text


def test_few_test_events_are_neither_printed_nor_drawn(tmp_path):
    results = run(
        study_of(tmp_path, 130, methods=["linear"], source=None, protocol={"kind": "holdout", "fractions": [1]}),
        tmp_path / "run",
    )
    assert 0 < results.record.test_size(OUTCOME).events <= 10
    text = " ".join(pages(render_pdf(results)))
    assert not re.search(r"(?<![\d.,])(10|[1-9]) (test |local )?(events|stays|patients)", text.replace("least 10", ""))
    assert "ROC curve" not in text


@pytest.mark.slow
def test_many_outcomes_of_both_kinds_share_tables(tmp_path):
    target = {"outcomes": [OUTCOME, "days", "sign1", "sign2"], "where": {"hospital": "B"}}
    results = run(
        study_of(
            tmp_path,
            methods=["linear"],
            source=None,
            target=target,
            protocol={"kind": "holdout", "fractions": [0.5, 1], "repeats": 2},
        ),
        tmp_path / "run",
    )
    first, *rest = pages(render_pdf(results))
    assert all(outcome in first for outcome in results.outcomes)
    assert f"AUROC {results.verdict(OUTCOME).figures()[0].value}" in first
    for words in ["Macro AUROC", "Mean absolute error by outcome", "Net benefit"]:
        assert words in " ".join(rest)


@pytest.mark.parametrize(
    ("file", "change", "warning"),
    [
        ("run", {"simulated": True}, "SIMULATED DATA"),
        ("status", {"state": "cancelled"}, "UNFINISHED STUDY"),
    ],
)
def test_every_page_carries_its_warning(results, tmp_path, file, change, warning):
    path = shutil.copytree(results.folder, tmp_path / "run") / f"{file}.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    text = pages(render_pdf(Results(path.parent), Reporting(sections=["methods", "tripod"])))
    assert len(text) > 1
    assert all(warning in page for page in text)


def test_a_ceiling_is_labelled(tmp_path):
    study = study_of(
        tmp_path,
        300,
        methods=["transported-gbm", "linear"],
        source={"ceiling": True},
        protocol={"kind": "holdout", "fractions": [1]},
    )
    text = printed(run(study, tmp_path / "run"), "limits")
    assert "CEILING" in text
    assert account.CEILING in text


def test_the_use_of_unlabelled_stays_is_noted(results, tmp_path):
    path = shutil.copytree(results.folder, tmp_path / "run") / "run.json"
    manifest = json.loads(path.read_bytes())
    manifest["methods"]["hn-tune"] = {"label": "HealthNet", "role": "adapted", "unlabelled": True}
    path.write_text(json.dumps(manifest))
    assert "Unlabelled local stays were used: “HealthNet”" in " ".join(account.limits(Results(path.parent)))
    assert account.unlabelled(results) == ""


def test_a_run_is_described_by_its_manifest_not_by_todays_methods(results, tmp_path):
    path = shutil.copytree(results.folder, tmp_path / "run") / "run.json"
    manifest = json.loads(path.read_bytes())
    old = {"label": "Old regression", "about": "As it was.", "changed": {"gone": ["A setting since removed.", True]}}
    manifest["methods"]["linear"] |= old
    path.write_text(json.dumps(manifest))
    text = printed(Results(path.parent), "summary", "methods", "clinical")
    assert "As it was." in text and "A setting since removed. yes Old regression" in text
    assert results.manifest.label("linear") not in text


def test_a_new_kind_of_outcome_is_reported_in_its_own_words(results, tmp_path, monkeypatch):
    class Horizon(Binary):
        words = Binary.words._replace(prediction="five-year risk", scoring="Censored stays are weighted.")
        headline_metrics = ("auroc", "brier")

    monkeypatch.setitem(OUTCOMES, "horizon", Horizon)
    path = shutil.copytree(results.folder, tmp_path / "run") / "run.json"
    path.write_text(path.read_text().replace('"kind": "binary"', '"kind": "horizon"'))
    text = printed(Results(path.parent), "methods", "performance", "clinical")
    for words in ["Predicted as a five-year risk", "Censored stays are weighted.", "Brier score", "Net benefit"]:
        assert words in text


def test_several_sources_are_each_named_and_counted(tmp_path):
    sources = {
        "men": {"where": {"hospital": "A", "sex": "male"}},
        "women": {"where": {"hospital": "A", "sex": "female"}},
    }
    study = study_of(
        tmp_path, 500, methods=["as-is"], source=None, sources=sources, protocol={"kind": "holdout", "fractions": [1]}
    )
    text = printed(run(study, tmp_path / "run"), "patients", "methods")
    for words in ["Local Source men Source women", "this shows “men”", "whose sex is female, as “women”"]:
        assert words in text


def test_changed_settings_are_in_the_methods(tmp_path):
    study = study_of(
        tmp_path,
        400,
        methods=["linear"],
        source=None,
        protocol={"kind": "holdout", "fractions": [1]},
        settings={"linear": {"features": "paper"}},
    )
    assert re.search(
        r"Changed settings.*summarised.* paper Local regression", printed(run(study, tmp_path / "run"), "methods")
    )


def test_periods_too_small_to_score_get_words_not_empty_figures(tmp_path):
    study = study_of(
        tmp_path,
        400,
        methods=["as-is", "linear"],
        protocol={"kind": "by-period", "fractions": [1], "repeats": 1, "period_unit": "quarter"},
    )
    results = run(study.with_(cohort=study.cohort.with_(period="admitted")), tmp_path / "run")
    assert "AUROC by period. There are too few events" in printed(results, "drift")


def typeset(*blocks, summary=()):
    frame = {"title": "T", "authors": "", "byline": "", "warning": "", "footer": "", "summary": summary, "body": blocks}
    return pages(document.typeset(frame))


def test_a_long_table_repeats_its_header_and_keeps_its_rows():
    text = typeset(document.table(Exhibit("Long", "", pd.DataFrame({"Heading": [f"row{at}." for at in range(150)]}))))
    assert len(text) > 2
    assert all("Heading" in page for page in text)
    assert len(re.findall(r"row\d+\.", " ".join(text))) == 150


def test_a_long_summary_shrinks_to_one_page():
    (only,) = typeset(summary=[document.paragraph(f"Line {at}.") for at in range(60)])
    assert "Line 59." in only


def test_a_character_without_a_glyph_is_named():
    assert "a[U+10FFFD]b[U+0001]c" in typeset(document.paragraph("a\U0010fffdb\x01c"))[0]


def test_the_command_shows_progress_and_takes_options(results, tmp_path, capsys):
    out = tmp_path / "report.pdf"
    assert main(["report", str(results.folder), "--out", str(out), "--title", "Ours", "--sections", "limits"]) == 0
    assert "100%" in capsys.readouterr().err
    (only,) = pages(out.read_bytes())
    assert re.match("Ours Study: .* 1 Limits", only)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sections", "limit"], "Did you mean 'limits'?"),
        (["--out", "stays.csv"], "ends in .pdf"),
        (["--sections", ""], "No section"),
    ],
)
def test_a_mistake_gets_one_message(results, tmp_path, capsys, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    assert main(["report", str(results.folder), "--out", "report.pdf", *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_sections_that_do_not_apply_give_no_empty_report(results):
    with pytest.raises(InputError, match="nothing to print"):
        printed(results, "drift")


def test_in_a_run_of_format_1_no_sections_still_means_all(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats" / "format-1.zip", tmp_path)
    path = min(tmp_path.glob("runs/*/run.json"))
    manifest = json.loads(path.read_bytes())
    manifest["study"]["report"] = {"sections": []}
    path.write_text(json.dumps(manifest))
    assert Results(path.parent).study.report.sections is None


def test_a_stored_run_is_reported_under_the_names_that_the_dashboard_shows(home):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats" / "format-1.zip", home)
    stored, (cohort,) = store.runs()[0].rename("Second try"), store.cohorts()
    assert f"Study: Second try · Cohort: {cohort.name} ·" in printed(Results(stored.folder), "limits")


def test_a_run_without_fits_is_refused(results, tmp_path):
    folder = shutil.copytree(results.folder, tmp_path / "run", ignore=shutil.ignore_patterns("*.parquet", "*.csv"))
    status = folder / "status.json"
    status.write_text(json.dumps(json.loads(status.read_bytes()) | {"state": "cancelled"}))
    with pytest.raises(InputError, match="no results yet"):
        render_pdf(Results(folder))


def test_years_are_described_whole(tmp_path):
    stays = pd.DataFrame({"admitted": np.repeat([2021, 2022, 2023, 2024, 2024], 20), "died": [0, 1] * 50})
    study = Study(methods=["linear"], cohort={"stays": stays, "ignore": []}, target={"outcomes": "died"})
    tables = describe(design(study))
    rows = patients.characteristics(tables["characteristics"], tables["flow"]).table
    assert rows.set_index("Variable").at["admitted", "Local"] == "2023 (2022 to 2024)"
