"""`cts report`: write a run's results as a PDF, or its tables and figures as a ZIP archive."""

import argparse
import math
from pathlib import Path
from typing import Any


def add(commands: Any) -> None:
    parser = commands.add_parser("report", help="write a run's results as a PDF", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder that `cts run` wrote")
    about = "the report to write; or FILE.zip, for its tables and figures as separate files"
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.pdf", help=about)
    parser.add_argument("--title", help="use this title instead of the study file's")
    parser.add_argument("--authors", help="who signs the report")
    parser.add_argument("--sections", type=_names, metavar="A,B", help="print only these, such as summary,limits")
    parser.add_argument("--subgroups", type=_names, metavar="A,B", help="divide the results by these columns")
    parser.add_argument("--threshold", type=float, metavar="RISK", help="alert from this risk on, such as 0.2 for 20%%")
    parser.add_argument(
        "--committee",
        nargs="?",
        const="",
        metavar="OUTCOME",
        help="for a study by period, write only two pages on the model in use",
    )
    hiding = {"dest": "suppress_small_counts", "action": "store_false", "default": None}
    parser.add_argument("--show-small-counts", **hiding, help="print counts from 1 to 10, which could identify someone")
    parser.set_defaults(handler=handle)


def handle(options: argparse.Namespace) -> None:
    from tqdm import tqdm

    from cts_core.report.archive import write_archive
    from cts_core.report.pdf import write_pdf
    from cts_core.studies.results import Results
    from cts_core.tasks.monitor.committee import write_committee_pdf

    results = Results(options.folder, options.threshold)
    report = results.study.report
    changes = {name: value for name in type(report).model_fields if (value := getattr(options, name, None)) is not None}
    if options.committee is not None:
        write_committee_pdf(results, options.out, options.committee, report.with_(**changes))
        print(f"Wrote {options.out}")
        return
    # The bar waits for the first step, so that a refusal is the only line printed.
    with tqdm(bar_format="{percentage:3.0f}% |{bar:24}| {desc}", delay=math.inf, mininterval=0, miniters=0) as bar:

        def show(done: int, total: int, step: str) -> None:
            bar.total, bar.delay = total, 0
            bar.set_description_str(step, refresh=False)
            bar.update(done - bar.n)

        write = write_archive if options.out.suffix.lower() == ".zip" else write_pdf
        write(results, options.out, report.with_(**changes), show)
    print(f"Wrote {options.out}")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
