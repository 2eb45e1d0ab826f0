"""The manual's examples run. A block fenced as `console` or `text` is only shown."""

import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import pytest

from cts_core.cli import main
from cts_core.data.cohort import Cohort
from cts_core.data.simulated import write_cohort
from cts_core.methods import METHODS
from cts_core.parts import PARTS
from cts_core.protocols import PROTOCOLS
from cts_core.runner import run
from cts_core.sources import SOURCES
from cts_core.studies.study import Reporting, Study, Target

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """What every page may assume: stays.csv, events.csv, study.toml and its finished results/."""
    folder = tmp_path_factory.mktemp("example")
    study = Study(
        methods=["da", "as-is", "linear"],
        cohort=write_cohort(folder, stays=400),
        target={"outcomes": "mortality", "where": {"hospital": "B"}},
        source={"where": {"hospital": "A"}},
        protocol={"kind": "holdout", "fractions": [0.5, 1.0], "repeats": 2},
    )
    (folder / "study.toml").write_text(study.relocated(lambda path: path.name).to_toml())
    run(study, folder / "results")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@patch.dict(METHODS)  # A page may add a method.
@patch.dict(PROTOCOLS)
@patch.dict(SOURCES)
@patch.dict(PARTS)
def test_examples_run(page, example, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example, tmp_path / "reader"))
    monkeypatch.setitem(sys.modules, "reader", script := ModuleType("reader"))
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), vars(script))
        elif language == "toml":
            if {"methods", "cohort"} <= (values := tomllib.loads(code)).keys():
                Study.parse(values, page.name)
            if named := re.match(r"# (\S+\.toml)\n", code):
                Path(named[1]).write_text(code, "utf-8")
        elif language == "sh":
            for line in re.findall(r"^cts (?!app\b)(.*?)(?: [>|] .*)?$", code.replace("\\\n", " "), re.MULTILINE):
                assert main(shlex.split(line, comments=True)) == 0, f"cts {line}"


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_every_key_method_and_option_is_in_the_manual():
    manual = "\n".join(page.read_text("utf-8") for page in PAGES)
    in_code = set(re.findall(r"[\w-]+", " ".join(re.findall(r"```.*?```|`[^`\n]+`", manual, re.DOTALL))))
    tables = [Study, Cohort, Target, Reporting, *SOURCES.values(), *PROTOCOLS.values(), *METHODS.values()]
    commands = "".join(path.read_text("utf-8") for path in ROOT.glob("cts_core/cli/*.py"))
    options = set(re.findall(r'"(--[a-z-]+)"', commands)) - {"--job"}  # Only the dashboard passes that one.
    assert {*METHODS, *options, *(key for table in tables for key in table.model_fields)} - in_code == set()
