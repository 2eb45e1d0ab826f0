"""A run as a PDF, made without a browser or a network."""

from collections.abc import Callable
from pathlib import Path

from cts_core.errors import InputError
from cts_core.report.document import typeset
from cts_core.report.public import public
from cts_core.report.sections import SECTIONS, Sections
from cts_core.storage import replacing
from cts_core.studies.results import Results
from cts_core.studies.study import Reporting

Progress = Callable[[int, int, str], object]
"""Called with the number of steps done, the number of all steps, and the name of the next one."""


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
        InputError: If the path is not a PDF's, a section is unknown, or the run has no results yet.
    """
    path = Path(path)
    if path.suffix.lower() != ".pdf" or path.is_dir():
        raise InputError(f"{path} is not the name of a PDF file. Give one that ends in .pdf.")
    content = render_pdf(results, report, progress)
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def render_pdf(results: Results, report: Reporting | None = None, progress: Progress | None = None) -> bytes:
    """The PDF that `write_pdf` would write."""
    report, progress = report or results.study.report, progress or (lambda *step: None)
    if results.fits.empty:
        raise InputError("The study has no results yet. Run it, or wait for its first fits, and try again.")
    sections = Sections(public(results) if report.suppress_small_counts else results, report)
    keys, written = sections.wanted, {}
    for done, key in enumerate(keys):
        progress(done, len(keys) + 1, SECTIONS[key])
        written[key] = sections.write(key)
    progress(len(keys), len(keys) + 1, "Typesetting")
    warnings = {
        "SIMULATED DATA": results.simulated,
        "UNFINISHED STUDY: RESULTS MAY CHANGE": results.status["state"] != "finished",
        "CEILING: THE SOURCE HAS SEEN THE LOCAL OUTCOMES": results.study.is_ceiling,
        "SMALL COUNTS ARE NOT HIDDEN": not report.suppress_small_counts,
    }
    content = typeset(
        {
            "title": report.title,
            "authors": report.authors,
            "warning": " · ".join(text for text, applies in warnings.items() if applies),
            "footer": f"Clinical Transfer Studies {results.manifest.versions['cts']}. Not a medical device.",
            "summary": written.pop("summary", []),
            "body": [block for blocks in written.values() for block in blocks] + sections.references(),
        }
    )
    progress(len(keys) + 1, len(keys) + 1, "Done")
    return content
