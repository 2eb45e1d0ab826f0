from cts_core.cli import main
from cts_core.models.equation import Equation


def test_a_table_becomes_an_equation_once_its_questions_are_answered(tmp_path, capsys):
    path = tmp_path / "table.txt"
    path.write_text("Term\tWomen\tMen\nIntercept\t-4\t-3\nPulse ≥ 110\t0.5\t0.6\nBMI per SD\t-0.1\t-0.2", "utf-8")
    assert main(["equation", str(path)]) == 2
    assert "--column N" in capsys.readouterr().err
    assert main(["equation", str(path), "--column", "2"]) == 2
    asked = capsys.readouterr()
    assert asked.out == "" and '--term "4=TERM"' in asked.err and "--link" in asked.err
    assert main(["equation", str(path), "--column", "2", "--term", "4=BMI / 4", "--link", "logit"]) == 0
    equation = Equation.from_toml(capsys.readouterr().out, "the output")
    assert (equation.intercept, equation.terms) == (-3, {"Pulse >= 110": 0.6, "BMI / 4": -0.2})
