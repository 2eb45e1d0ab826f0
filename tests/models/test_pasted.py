import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cts_core import InputError
from cts_core.data.expressions import Expression
from cts_core.models.equation import Equation, shipped
from cts_core.models.pasted import read_pasted
from cts_core.models.pasted.labels import as_label

TERMS = {"age": 0.04, "min(nodes, 19)": -0.3, "size > 50": 1.25}


def printed(text, **answers):
    """The terms with their numbers as the table has them, if nothing is in question."""
    pasted = read_pasted(text, **answers)
    assert pasted.questions == []
    undo = math.exp if pasted.kind == "ratios" else float
    return {term: round(undo(value), 8) for term, value in pasted.terms.items()}


def asked(text, **answers):
    return [question.row or question.key for question in read_pasted(text, **answers).questions]


@pytest.mark.parametrize(
    "text",
    [
        "Intercept\t-4.2\nage\t0.04\nmin(nodes, 19)\t-0.3\nsize > 50\t1.25",
        "Term\tOR\tβ\tp\nConstant\t\t−4,2\t\nage\t1,04\t0,04\t<0,001\n"
        "min(nodes, 19)\t0,74\t–0,3\t0,2\nsize > 50\t3,5\t1,25*\t0,01",
        'term,coefficient\n(Intercept),-4.2\nage,0.04\n"min(nodes, 19)",-0.3\nsize > 50,1.25\n',
        "intercept, -4.2\nage, 0,04\nmin(nodes, 19),-0,3\nsize > 50, 1.25",
        "Variable;Koeffizient\r\nIntercept;-4,2\r\nage;0,04\r\nmin(nodes, 19);-0,3\r\nsize > 50;1,25",
        "Predictor Estimate SE\n(Intercept) -4.2 0.5\nage 4e-2 0.01\n"
        "min(nodes, 19) − 0.3 (−0.5 to −0.1) 0.1\nsize > 50 1,25 0,2",
        "| Term | Beta |\n|---|---|\n| _cons | -4.2 |\n| age | .04 |\n"
        "| min(nodes, 19) | -0.3 (0.1) |\n| size > 50 | 1.25 |",
        'intercept = -4.2\n"age" = 0.04\n"min(nodes, 19)" = -0.3\n"size > 50" = 1.25',
        "Intercept -4,2\nage 0,04\nmin(nodes, 19) -0,3\nsize > 50 1,25",
        "LP = −4.2 + 0.04 × age − 0.3 × min(nodes, 19)\n + 1.25 × (size > 50)",
        "p = 1 / (1 + exp(-(-4.2 + age*0.04 - 0.3*min(nodes, 19) + (1.25 * (size > 50)))))",
    ],
)
def test_a_table_reads_alike_however_it_was_copied(text):
    equation = read_pasted(text).equation(link="logit")
    assert (equation.terms, equation.intercept) == (TERMS, -4.2)


PROGRAMS = {
    "glm": """Coefficients:
             Estimate Std. Error z value Pr(>|z|)
(Intercept) -3.200000   0.400000  -8.000 1.24e-15 ***
age          0.030000   0.010000   3.000   0.0027 **
smoker      -0.500000   0.280000  -1.786   0.0741 .
---
Signif. codes:  0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1
    Null deviance: 499.98  on 399  degrees of freedom
AIC: 470.52""",
    "coxph": """  n= 228, number of events= 165
           coef exp(coef) se(coef)      z Pr(>|z|)
age     0.03000   1.03045  0.01000  3.000   0.0027 **
smoker -0.50000   0.60653  0.28000 -1.786   0.0741 .

       exp(coef) exp(-coef) lower .95 upper .95
age       1.0305     0.9704    1.0105     1.051
smoker    0.6065     1.6487    0.3504     1.050

Concordance= 0.603  (se = 0.025 )
Likelihood ratio test= 14.12  on 2 df,   p=9e-04""",
    "broom": """# A tibble: 3 × 5
  term        estimate std.error statistic  p.value
  <chr>          <dbl>     <dbl>     <dbl>    <dbl>
1 (Intercept)    -3.2       0.4      -8    1.24e-15
2 age             0.03      0.01      3    2.70e- 3
3 smoker         -0.5       0.28     -1.79 7.41e- 2""",
    "stata": """Logistic regression                  Number of obs =    189
Log likelihood = -100.724            Pseudo R2     = 0.1416
------------------------------------------------------------------------------
        died | Coefficient  Std. err.      z    P>|z|     [95% conf. interval]
-------------+----------------------------------------------------------------
         age |        .03        .01     3.00   0.003        .0104       .0496
      smoker |        -.5        .28    -1.79   0.074      -1.0488       .0488
       _cons |       -3.2         .4    -8.00   0.000       -3.984      -2.416""",
    "spss": "Variables in the Equation\n\t\tB\tS.E.\tWald\tdf\tSig.\tExp(B)\t95% C.I.for EXP(B)\t\n"
    "\t\t\t\t\t\t\t\tLower\tUpper\nStep 1a\tage\t,030\t,010\t9,000\t1\t,003\t1,030\t1,010\t1,051\n"
    "\tsmoker\t-,500\t,280\t3,189\t1\t,074\t,607\t,350\t1,050\n\tConstant\t-3,200\t,400\t64,000\t1\t,000\t,041\t\t\n"
    "a Variable(s) entered on step 1: age, smoker.",
    "sas": """          Analysis of Maximum Likelihood Estimates
                               Standard          Wald
Parameter    DF    Estimate       Error    Chi-Square    Pr > ChiSq
Intercept     1     -3.2000      0.4000       64.0000        <.0001
age           1      0.0300      0.0100        9.0000        0.0027
smoker        1     -0.5000      0.2800        3.1888        0.0741""",
    "statsmodels": """==============================================================================
                 coef    std err          z      P>|z|      [0.025      0.975]
------------------------------------------------------------------------------
const         -3.2000      0.400     -8.000      0.000      -3.984      -2.416
age            0.0300      0.010      3.000      0.003       0.010       0.050
smoker        -0.5000      0.280     -1.786      0.074      -1.049       0.049""",
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_what_statistics_programs_print(program):
    assert printed(PROGRAMS[program]) == {"age": 0.03, "smoker": -0.5}
    assert read_pasted(PROGRAMS[program]).stated("logit").get("intercept") == (None if program == "coxph" else -3.2)


@pytest.mark.parametrize(
    ("label", "term"),
    [
        ("Weight (per 5 kg)", "Weight / 5"),
        ("Age, per decade", "Age / 10"),
        ("Age (5-year increase)", "Age / 5"),
        ("Albumin, per 5 g/L decrease", "-Albumin / 5"),
        ("Platelets per 50,000/µL", "Platelets / 50000"),
        ("Platelets (per 10⁹/L)", "Platelets"),
        ("Clearance, mL/min per 1.73 m²", "Clearance"),
        ("BMI per SD (4.2 kg/m²)", "BMI / 4.2"),
        ("Sodium per 5 mmol/L below 135", "max(135 - Sodium, 0) / 5"),
        ("Ferritin, per doubling", "log(Ferritin) / log(2)"),
        ("log10 viral load", "log10(`viral load`)"),
        ("Urea (log-transformed)", "log(Urea)"),
        ("Age²", "Age^2"),
        ("Respiratory rate ≥ 30/min", "`Respiratory rate` >= 30"),
        ("Age (≥75 vs <75 years)", "Age >= 75"),
        ("Age 80 years or older", "Age >= 80"),
        ("pH below 7.35", "pH < 7.35"),
        ("Urea 7.0 to 9.9 mmol/L", "7.0 <= Urea <= 9.9"),
        ("Stage 3-4", "3 <= Stage <= 4"),
        ("√area", "sqrt(area)"),
        ("Gout, n (%)", "Gout"),
        ("Weight (+10 kg)", "Weight / 10"),
        ("Age (yr), per 5 years", "Age / 5"),
        ("GAD-7", "`GAD-7`"),
        ("Stroke or TIA", "`Stroke or TIA`"),
        ("Type 2 diabetes (yes vs no)", "`Type 2 diabetes`"),
        ("Sex (female vs male)", "`Sex: female`"),
        ("Falls in the past 12 months", "`Falls in the past 12 months`"),
        ("Age (per 10 years) × diabetes", "(Age / 10) * diabetes"),
        ("C(ward)[T.surgical]", "`ward: surgical`"),
        ("I(age^2)", "age^2"),
        ("I(map < 65)TRUE", "map < 65"),
        ("urea(7,10]", "7 < urea <= 10"),
        ("Waist:hip ratio", "`Waist:hip ratio`"),
        ("Height — per 5-cm decrease", "-Height / 5"),
        ("Height − 170 (cm)", "Height - 170"),
        ("Duration in decades", "Duration / 10"),
        ("Weight, centred at 70 kg", "Weight - 70"),
        ("Weight (per 5 kg, centered on 70)", "(Weight - 70) / 5"),
        ("Side; left = 1, right = 0", "`Side: left`"),
        ("map < 65TRUE", "map < 65"),
        ("dose=10-40", "`dose: 10-40`"),
        ("dose=>40", "`dose: >40`"),
        ("factor(dose)10-40", "`dose: 10-40`"),
        ("ALT > 3 × ULN", "`ALT > 3 * ULN`"),
        ("logPSA", "logPSA"),
    ],
)
@pytest.mark.parametrize("gap", ["\t", " "])
def test_a_label_is_read_to_its_end(label, term, gap):
    assert printed(f"Predictor{gap}OR (95% CI)\n{label}{gap}1.30 (1.10–1.54)") == {term: 1.3}


@pytest.mark.parametrize(
    "label",
    [
        "Urea per SD",
        "Age, centred",
        "log urea, centred at 2",
        "Side; left = 2, right = 1",
        "Age 65",
        "age'",
        "stage(2)",
        "Sex (male/female)",
        "Yes",
        "Count per 1,234",
        "50–59",
        "GCS (3–15)",
        "Age (years over 50)",
        "Symptoms 6 months to 2 years",
        "Number of nodes >1 cm",
        "∛volume",
        "Sex (ref: male)",
        "smoker2",
    ],
)
def test_a_label_with_something_left_over_is_completed_by_the_user(label):
    text = f"Predictor\tHR\nsmoker\t1.5\n{label}\t1.3"
    assert asked(text) == [3] and list(read_pasted(text).terms) == ["smoker"]
    with pytest.raises(InputError, match="Row 3"):
        read_pasted(text).equation(baseline_survival=0.9)
    assert printed(text, terms={3: "x / 2"}) == {"smoker": 1.5, "x / 2": 1.3}
    assert printed(text, terms={3: ""}) == {"smoker": 1.5}


@pytest.mark.parametrize("gap", ["\t", " "])
def test_categories_take_their_variable_from_the_heading_and_leave_no_gap(gap):
    text = """Table 3. Predictors of relapse
|Univariable||Multivariable|
Characteristic|HR (95% CI)|P|HR (95% CI)|P
Age, years
<60|1 (reference)||1 (reference)|
60–69|1·6 (1·2–2·1)|0·01|1·4 (1·1–1·8)|0·02
≥70|2·6 (2·0–3·4)|<0·001|2·2 (1·7–2·9)|<0·001
Smoking
Never|Ref||Ref|
Current|1·9 (1·4–2·6)|0·01|1·7 (1·2–2·4)|0·01
Anaemia|1·3 (0·9–1·9)|0·2|–|–
Diabetes|1·5 (1·1–2·0)|0·01|1·3 (1·0–1·7)|0·04
Baseline survival at 3 years: 0·91
HR, hazard ratio; CI, confidence interval.""".replace("|", gap)
    assert printed(text) == {"60 <= Age < 70": 1.4, "Age >= 70": 2.2, "`Smoking: Current`": 1.7, "Diabetes": 1.3}
    equation = read_pasted(text).equation()
    assert (equation.link, equation.baseline_survival, equation.horizon, equation.unit) == ("cox", 0.91, 3, "years")
    assert (equation.flags, equation.units) == (["Smoking: Current"], {"Age": "years"})


@pytest.mark.parametrize(
    ("text", "questions"),
    [
        ("age 1.04\nmale 1.3", ["kind"]),
        ("term\testimate\nage\t1.04", ["kind"]),
        ("Term\tCoefficient, women\tCoefficient, men\nage\t0.1\t0.2", ["column"]),
        ("\tBleeding events\tStroke\nTerm\tOR\tOR\nage\t1.1\t1.2", ["column"]),
        ("Term\tOR\nSex\t1.4\nUrea, top quartile\t2.1\nAge ≥ 65 (no vs yes)\t0.5", [2, 3, 4]),
        ("Term\tOR\nTroponin per 10% increase\t1.4\nLVEF per 5% decrease\t1.2", [2]),
        ("Term\tCrude OR\nage\t1.1", ["column"]),
        ("age\t-0.1\nmale\t0.2.3", [2]),
        ("Term\tOR (95% CI)\nage\t1.9 (1.1-1.3)", [2]),
        ("Term\tB\tOR\nage\t0.4\t2.9", [2]),
        ("Term\tB\nConstant\t-2\nage\t0.4\nConstant\t-3", [2, 4]),
        ("Term B SE p\nage 0.4 0.1 0.01\nmale 0.3", [3]),
        ("Term\tOR\nage*\t1.4\n* Per 10 years.", [3]),
        ("Term\tOR\nUrea 5-10\t1.4\nUrea 10-20\t1.9", [2, 3]),
        ("LP = -2 + 0.1 × age + 0.2 × (urea per SD)", [4]),
        ("LP = -2 + 0.1 × age + 0.2 × urea\nFor women: add -0.3 to it", [5]),
        ("Term\tB\nage\t0.1\nNumber of events last year\t0.3\nurea\t0.2\nAUC\t0.8", [3]),
        ("LP = -2 + 0.1 × age + 0.2 × urea\nsquared", [5]),
        ("LP = -2 + 0.1 × age + 0.2 × urea\n0.3 × gout", [5]),
        ("Term\tOR\nAge\n<50\tRef\n50-69\t1.2\n>70\t1.5", [4]),
        ("Term\tOR\nAge\n≤60\tRef\n>60\t1.2\n>70\t1.5", [4, 5]),
        ("Term\tOR\nAge\n<6 months\tRef\n7-9 years\t1.2", [4]),
        ("Term B p\nage 0.4 0.01\nurea -0.3 0.1 0.02", [3]),
        ("Term\tMean\tB\nage\t60\t0.1\nS0(5) = 0.9", [3]),
        ("Term\tB\nage\t0.1\nS0(5) = 0.9 for the average patient", [3]),
        ("Term\tB\nage\t0.1\nRisk = 1 - S0^exp(LP - 2.5), S0 = 0.9", [3]),
        ("Term\tHR per SD\nage\t1.1", [1]),
        ("Term\tB\nage\t0.1\nValues are standardized coefficients.", [3]),
        ("Term\tB\nage\t0.1\nAge was centred. The intercept was -2.5.", [3]),
        ("Term Crude OR Adjusted OR\nAge 1.3 (1.1-1.5) 1.2 (1.1-1.4)\nGout 2.0 (1.4-2.9)", [3]),
    ],
)
def test_what_is_unclear_is_asked(text, questions):
    assert asked(text) == questions


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        (
            "Term HR\nSmoker 1.5\nTime from onset to\nadmission, per 6 h 1.2",
            ["Smoker", "`Time from onset to admission` / 6"],
        ),
        ("Term HR\nSmoker 1.5\nSerum sodium 1.2\n(per 5 mmol/L lower)", ["Smoker", "-`Serum sodium` / 5"]),
        ("Term\nHR\np\nSmoker\n1.5\n0.01\nAge > 70\n1.2\n0.04", ["Smoker", "Age > 70"]),
        ("##  exp(coef) lower .95 upper .95\n## smoker 1.5 1.1 2.0\n## age 1.2 1.1 1.3", ["smoker", "age"]),
        ("Term\tOR\nUrea <7\tRef\n7-9\t1.5\n≥10\t1.2", ["7 <= Urea < 10", "Urea >= 10"]),
        ("y | Odds ratio\n ward |\n   B  | 1.5\n  age | 1.2", ["`ward: B`", "age"]),
        ("y | Odds ratio\n  age | 1.5\nward#c.age |\n   B  | 1.2", ["age", "`ward: B` * age"]),
    ],
)
def test_a_term_that_is_spread_over_lines_is_put_together(text, terms):
    assert printed(text) == dict(zip(terms, [1.5, 1.2], strict=True))


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("LP = -2 + 1.5 (if heart\nfailure) + 1.2 × age", ["`heart failure`", "age"]),
        ("LP = -2 + 1.5 × heart\nrate + 1.2 × age\n≥ 65", ["`heart rate`", "age >= 65"]),
        ("Term\tOR\nWine\nNone\tRef\nSome (<7/week)\t1.5\n≥7\t1.2", ["`Wine: Some (<7/week)`", "`Wine: >=7`"]),
        ("Term\tOR\nWine (ref: none)\nSome (<7)\t1.5\nMuch (≥7)\t1.2", ["`Wine: Some (<7)`", "`Wine: Much (>=7)`"]),
        ("Term\tOR\nBMI\nNormal\tRef\nThin (<18)\t1.5\nObese (≥30)\t1.2", ["BMI < 18", "BMI >= 30"]),
        ("y | Odds ratio\n bmicat |\n 25-29  | 1.5\n   30+  | 1.2", ["`bmicat: 25-29`", "`bmicat: 30+`"]),
        ("Term\tOR\nRash\nNone\tRef\nOne arm\t1.5\nBoth arms\t1.2", ["`Rash: One arm`", "`Both arms`"]),
        ("Term\tOR\nRash\nNone\tRef\nLeft arm\t1.5\nRight arm\t1.2", ["`Rash: Left arm`", "`Rash: Right arm`"]),
        ("Term\tForm\tOR\nWeight\tkg\t1.5\nUrea\tln(urea)\t1.2", ["Weight", "log(Urea)"]),
        ("Part\tTerm\tOR\nBlood\tUrea\t1.5\n\tSodium\t1.2", ["`Blood (Urea)`", "`Blood (Sodium)`"]),
        ("Term\tOR\nStay\n1-6 days\t1.5\n7+ days\t1.2", ["1 <= Stay < 7", "Stay >= 7"]),
        ("Term B OR 95%CI\nGout 1.5 4.48 2.1~9.6\nAge 1.2 3.32 -", ["Gout", "Age"]),
        ("Term\tB\tSE\tβ\n*Gout*\t1.5\t0.3\t.2\nAge\t1.2\t0.3\t.1", ["Gout", "Age"]),
        ("Term\tLevel\tOR\nWard\tEye\t1.5\nStay\tper day\t1.2", ["`Ward: Eye`", "Stay"]),
        ("Term\tOR\nGout\t1.5\nAge × gout\t1.2", ["Gout", "Age * Gout"]),
        ("Odds ratio\n(95% CI) p\nGout 1.5 (1.1-2.0) 0.01\nAge 1.2 (1.1-1.3) 0.01", ["Gout", "Age"]),
        ("Term B SE Points\nUrea\n<7 Ref 0\n7-9 1.5 0.2 3\n≥10 1.2 0.2 2", ["7 <= Urea < 10", "Urea >= 10"]),
        ("Facteur OR ajusté IC 95 % p\nGoutte 1,5 [1,1–2,0] 0,01\nToux 1,2 [1,1–1,3] 0,01", ["Goutte", "Toux"]),
        ("Term\tOR ajusté\tOR brut\nGoutte\t1,5\t1,9\nToux\t1,2\t1,4", ["Goutte", "Toux"]),
        ("\t\tB\tSig.\nStep 1a\tgout\t1.9\t.01\nStep 2b\tgout\t1.5\t.01\n\tage\t1.2\t.02", ["gout", "age"]),
        ("\t\tB\tSig.\nStep 1\tgout\t1.5\t.01\nStep 2\tage\t1.2\t.02", ["gout", "age"]),
        ("Model\t\tB\tSig.\n1\t(Constant)\t3.1\t.01\n\tgout\t1.5\t.01\n\tage\t1.2\t.02", ["gout", "age"]),
        ("Term\tB\tStandardized β\nGout\t1.5\t0.2\nAge\t1.2\t0.1\n212 J Gout 2020; 14: 210-219", ["Gout", "Age"]),
    ],
)
def test_a_row_is_read_in_the_light_of_its_neighbours(text, terms):
    assert printed(text) == dict(zip(terms, [1.5, 1.2], strict=True))


@pytest.mark.parametrize(
    ("note", "link", "keys"),
    [
        ("SE, standard error. The intercept was −2.5.", "logit", {"intercept": -2.5}),
        ("Calibration was good. The intercept was 0.02.", "logit", {}),
        ("Baseline 2-year survival: 0.9", "cox", {"baseline_survival": 0.9, "horizon": 2, "unit": "years"}),
        ("S0(6) = 0.9", "cox", {"baseline_survival": 0.9, "horizon": 6, "unit": "months"}),
        ("S0(5) = 0.9", "cox", {"baseline_survival": 0.9}),
        ("S0 at the mean: 0.9\nCentre = 6.1", "cox", {"baseline_survival": 0.9, "centre": 6.1}),
    ],
)
def test_a_footnote_gives_the_constant(note, link, keys):
    pasted = read_pasted(f"Table 1. Risk at 6 months\nTerm\tB\tSE\nage\t0.1\t0.02\n{note}")
    assert pasted.stated(link) == {"link": link, "terms": {"age": 0.1}, **keys}


def test_the_user_chooses_the_column_and_its_kind():
    assert printed("Term\tWomen\tMen\nage\t1.1\t1.2", column=2, kind="ratios") == {"age": 1.2}


def test_the_test_statistic_shows_that_an_estimate_is_a_ratio():
    assert read_pasted("term estimate std.error statistic\nage 1.50 0.10 4.05").kind == "ratios"
    assert read_pasted("term estimate std.error statistic\nage 1.50 0.10 15.0").kind == "coefficients"


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "No term"), ("a 0.1\n" * 400, "over 300 lines"), ("a" * 600 + " 0.1", "over 500 characters")],
)
def test_what_is_no_table_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_pasted(text)


def test_an_equation_written_as_a_table_is_read_back():
    terms = Equation.load("pooled-cohort").terms | {"a - b": 1.5, "high": 2.0, "`Age 65`": 0.1, "age > 80": 1e-05}
    text = "Term\tCoefficient\n" + "\n".join(f"{as_label(term)}\t{value}" for term, value in terms.items())
    assert read_pasted(text).terms == terms


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*'ab 01.,-+*=<\t\n;()"|e', "OR", " per ", "0.5", "Intercept", "ref"]), max_size=25))
def test_any_text_gives_valid_terms_questions_or_a_message(pieces):
    try:
        pasted = read_pasted("".join(pieces), kind="coefficients")
    except InputError:
        return
    assert all(Expression(term).columns and math.isfinite(value) for term, value in pasted.terms.items())


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.permutations(range(4)), st.sampled_from(["\t", " ", " | "]), st.floats(-2, 2), st.sampled_from([2, 5, 10]))
def test_the_order_of_the_columns_does_not_change_the_term(order, gap, beta, step):
    ratio = f"{math.exp(beta):.2f} ({math.exp(beta - 0.2):.2f} to {math.exp(beta + 0.2):.2f})"
    columns = [[("n", "120"), ("β", f"{beta:.3f}"), ("OR (95% CI)", ratio), ("P value", "0.04")][at] for at in order]
    lines = zip(("Variable", f"Urea per {step} mmol/L"), *columns, strict=True)
    ((term, coefficient),) = printed("\n".join(map(gap.join, lines))).items()
    assert coefficient * Expression(term).numbers(pd.DataFrame({"Urea": [step]}))[0] == pytest.approx(beta, abs=0.001)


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


def test_a_band_reaches_up_to_the_reference_that_its_label_names():
    text = "Variable\tβ\nClearance 25-49 vs ≥50\t0.5\nClearance <25 vs ≥50\t1.1"
    assert printed(text) == {"25 <= Clearance < 50": 0.5, "Clearance < 25": 1.1}


def test_a_reference_that_has_slipped_into_a_label_is_no_term():
    text = "Regression Odds ratio\nPredictor coefficient (95% CI)\nAge group, y\n50-59 Reference 1.00\n"
    text += "60-69 0.3 1.35 (1.1-1.7)\nSmoker 0.7 2.01 (1.5-2.7)"
    assert not [term for term in read_pasted(text).terms if "Reference" in term]
