"""A run as a PDF, made without a browser or a network."""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

from cts_core.data.disclosure import LARGEST_HIDDEN
from cts_core.errors import InputError
from cts_core.report.document import typeset
from cts_core.report.public import public
from cts_core.report.sections import FOR_THE_COMMITTEE, SECTIONS, Sections
from cts_core.storage import replacing
from cts_core.studies.results import Results
from cts_core.studies.study import Reporting
from cts_core.workspace import store

Progress = Callable[[int, int, str], object]
"""Called with the number of steps done, the number of all steps, and the name of the next one."""
_ROUNDING = f"Counts from 1 to {LARGEST_HIDDEN} are hidden. Others are rounded, and all rates come from those."


def write_pdf(
    results: Results, path: str | Path, report: Reporting | None = None, progress: Progress | None = None
) -> None:
    """Write a run's report.

    Args:
        results: The run. It may be unfinished, and every page then says so.
        path: The file to write, which must end in .pdf. An existing one is replaced only by a complete report.
        report: The title, authors, sections and subgroups, and whether to hide small counts. By default, the study's.
        progress: Called before each section.

    Raises:
        InputError: If the path is not a PDF's, a section is unknown, none is chosen, or the run has no results yet.
    """
    write(path, ".pdf", lambda: render_pdf(results, report, progress))


def render_pdf(results: Results, report: Reporting | None = None, progress: Progress | None = None) -> bytes:
    """The PDF that `write_pdf` would write."""
    return typeset(compose(results, report, progress))


def write(path: str | Path, suffix: str, render: Callable[[], bytes]) -> None:
    """Check the file's name before the work of rendering, and replace the file only with complete content."""
    path = Path(path)
    if path.suffix.lower() != suffix or path.is_dir():
        raise InputError(f"{path} is not the name of a {suffix[1:].upper()} file. Give one that ends in {suffix}.")
    content = render()
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def compose(results: Results, report: Reporting | None = None, progress: Progress | None = None) -> dict[str, Any]:
    """The report as the data that `typeset` takes: its `frame`, the pages of the `summary`, and the `body`."""
    report, progress = report or results.study.report, progress or (lambda *step: None)
    if results.fits.empty:
        raise InputError("The study has no results yet. Run it, or wait for its first fits, and try again.")
    sections = Sections(public(results) if report.suppress_small_counts else results, report)
    keys, summary, body = sections.wanted, [], []
    for done, key in enumerate(keys):
        progress(done, len(keys), SECTIONS[key])
        part = summary if key in FOR_THE_COMMITTEE and "summary" in keys else body
        part += sections.write(key)
    if not sections.printed:
        raise InputError("This study has nothing to print in the chosen sections. Choose others, such as the summary.")
    progress(len(keys), len(keys), "Typesetting")
    return frame(results, report) | {"summary": summary, "body": body + sections.references()}


def frame(results: Results, report: Reporting) -> dict[str, str]:
    """What stands above the first page, and at the top and foot of every page."""
    warnings = {
        "SIMULATED DATA": results.simulated,
        "UNFINISHED STUDY: RESULTS MAY CHANGE": results.status["state"] != "finished",
        "CEILING: THE SOURCE HAS SEEN THE LOCAL OUTCOMES": results.study.is_ceiling,
        "SMALL COUNTS ARE NOT HIDDEN": not report.suppress_small_counts,
    }
    (study, cohort), today = store.names(results.folder, results.study), date.today()
    counts = f"\n{_ROUNDING}" if report.suppress_small_counts else ""
    return {
        "title": report.title,
        "authors": report.authors,
        "byline": f"Study: {study} · Cohort: {cohort} · Report of {today.day} {today:%B %Y}",
        "warning": " · ".join(text for text, applies in warnings.items() if applies),
        "footer": f"Clinical Transfer Studies {results.manifest.versions['cts']}. Not a medical device.{counts}",
    }
