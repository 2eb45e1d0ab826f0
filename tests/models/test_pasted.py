import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cts_core import InputError
from cts_core.models.equation import Equation, shipped
from cts_core.models.pasted import read_pasted

TERMS = {"age": 0.04, "min(nodes, 19)": -0.3, "size > 50": 1.25}


@pytest.mark.parametrize(
    "text",
    [
        "Intercept\t-4.2\nage\t0.04\nmin(nodes, 19)\t-0.3\nsize > 50\t1.25",
        "Term\tOR\tβ\tp\nConstant\t\t−4,2\t\nage\t1,04\t0,04\t<0,001\n"
        "min(nodes, 19)\t0,74\t–0,3\t0,2\nsize > 50\t3,5\t1,25*\t0,01",
        'term,coefficient\n(Intercept),-4.2\nage,0.04\n"min(nodes, 19)",-0.3\nsize > 50,1.25\n',
        "intercept, -4.2\nage, 0,04\nmin(nodes, 19),-0,3\nsize > 50, 1.25",
        "Variable;Koeffizient\r\nIntercept;-4,2\r\nage;0,04\r\nmin(nodes, 19);-0,3\r\nsize > 50;1,25",
        "Predictor Estimate SE\n(Intercept) -4.2 0.5\nage 4e-2\n"
        "min(nodes, 19) − 0.3 (−0.5 to −0.1) 0.1\nsize > 50 1,25 0,2",
        "| Term | Beta |\n|---|---|\n| _cons | -4.2 |\n| age | .04 |\n"
        "| min(nodes, 19) | -0.3 (0.1) |\n| size > 50 | 1.25 |",
        'intercept = -4.2\n"age" = 0.04\n"min(nodes, 19)" = -0.3\n"size > 50" = 1.25',
    ],
)
def test_a_table_reads_alike_however_it_was_copied(text):
    assert read_pasted(text) == (TERMS, False, -4.2, None, [])


def test_ratios_labels_and_reference_categories():
    text = "Predictor\tHazard ratio (95% CI)\nAge (per 10 years)\t1·50 (1·2–1·9)\nGrade\t\nGrade 1\t1 (reference)\n"
    table = read_pasted(text + "Grade 3\t2.0 [1.1, 3.6]\nBody-mass\t1.1\nln(psa) × male\t1.2\nBaseline survival\t0.9")
    expected = {"Age / 10": 1.5, "`Grade 3`": 2, "`Body-mass`": 1.1, "log(psa) * male": 1.2}
    assert table == (expected, True, None, 0.9, ["Grade", "Grade 1 1 (reference)"])
    assert table.coefficients(True)["`Grade 3`"] == np.log(2)


def test_positive_numbers_without_a_heading_could_be_either():
    assert read_pasted("age 1.04\nmale 1.3").ratios is None
    assert read_pasted("Variable Odds ratio\nage 1.04\nmale 1.3").ratios is True


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "No term"),
        ("age\t0.1\nmale\t0.2.3", "needs a term and then one number"),
        ("Yes\t0.1\nYes\t0.2", "on two lines"),
        ("Term\tCoefficient, women\tCoefficient, men\nage\t0.1\t0.2", "one model's only"),
        ("a 0.1\n" * 400, "over 300 lines"),
    ],
)
def test_what_is_unclear_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_pasted(text)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text('ab 01.,-\t\n;()"|e', max_size=30))
def test_any_text_gives_terms_or_a_message(text):
    try:
        assert read_pasted(text).terms
    except InputError as mistake:
        assert str(mistake)


@pytest.mark.parametrize(
    ("group", "total", "risk"),
    [("white-women", -29.67, 2.1), ("black-women", 86.16, 3.0), ("white-men", 60.69, 5.3), ("black-men", 18.97, 6.1)],
)
def test_the_shipped_equations_reproduce_their_papers_worked_example(group, total, risk):
    """Goff et al. 2014, Table A. The paper cuts its sums to two decimals, which makes 5.38% into 5.3%."""
    equation = Equation.load(f"pooled-cohort-{group}")
    patient = {
        "age": 55,
        "cholesterol": 213,
        "hdl": 50,
        "sbp": 120,
        "treated_hypertension": 0,
        "smoker": 0,
        "diabetes": 0,
    }
    assert equation.term_values(patient) @ list(equation.terms.values()) == pytest.approx(total, abs=0.01)
    assert round(100 * (1 - equation.baseline_survival ** np.exp(total - equation.centre)), 1) == risk
    assert 100 * equation.predict(patient) == pytest.approx(risk, abs=0.09) and len(shipped()) == 5
