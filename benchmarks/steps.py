"""Every user step and method, through the CLI and the API, beside a plain script, on three simulated cohorts.

Each figure is a new process from start to exit, imports included, with a cold cache and a fresh seed.
The pages are timed by pages.py.
"""

import argparse
import os
import secrets
import sys
import tempfile
from contextlib import chdir
from functools import cache
from pathlib import Path

from benchmarks import api, plain
from benchmarks.measure import CTS, measure
from cts_core import InputError, Study
from cts_core.data.simulated import PHENOTYPES, write_cohort
from cts_core.methods import METHODS
from cts_core.studies.design import design

SIZES = {"small": 500, "usual": 4000, "large": 40_000}
ROOT = Path(__file__).resolve().parents[1]
STEPS = {  # The command, and the calls in api.py and plain.py.
    "read": (None, "read()", "read_and_check()"),
    "audit": ("check study.toml", "audit()", None),
    "features": (None, "features()", "features(*read())"),
    "pretrain": ("run as-is.toml --out cli --replace", "run('as-is')", "pretrain()"),
    "intervals": (None, "intervals()", "all_intervals()"),
    "relevance": (None, "relevance()", "relevance()"),
    "scoring": (f"predict {api.MODEL} stays.csv --events events.csv --out risks.csv", "scoring()", "scoring()"),
    "PDF": ("report results --out report.pdf", "pdf()", "pdf()"),
}


def cold(command):
    with tempfile.TemporaryDirectory() as home:
        return measure(command, home)


def python(module, call):
    script = f"import sys; sys.path.append({str(ROOT)!r}); from benchmarks.{module} import *; {call}"
    return cold([sys.executable, "-c", script])


def row(name, command, call, reference):
    costs = [command and cold([*CTS, *command.split()]), python("api", call), reference]
    cells = "".join(f"{cost.seconds:8.1f} s {cost.gigabytes:5.2f} GB" if cost else f"{'-':>19}" for cost in costs)
    print(f"{name:<20}{cells}" + (f"{reference.seconds / costs[1].seconds:9.1f}x" if reference else ""), flush=True)


def write_study(base, method):
    """Save the method's study, with the first source that suits it, or say what stands in its way."""
    needed = {"whole_stay_labels": True, "order": "year"}  # What TimeNet's variants ask the user for.
    settings = {method: needed} if needed.keys() <= METHODS[method].model_fields.keys() else {}
    for source in (base.source, {"outcomes": list(PHENOTYPES[:8])}):
        study = base.with_(methods=[method], source=source, settings=settings)
        try:
            design(study)
        except InputError as obstacle:
            reason = str(obstacle)
        else:
            Path(f"{method}.toml").write_text(study.to_toml())
            return None
    return reason


def one_size(stays, seed, steps, methods):
    study = Study(
        methods=["da", "as-is", "linear"],
        cohort=write_cohort(Path.cwd(), stays, seed),
        target={"outcomes": "mortality", "where": {"hospital": "B"}},
        source={"where": {"hospital": "A"}},
        protocol={"kind": "holdout", "fractions": plain.FRACTIONS, "repeats": plain.REPEATS, "seed": seed},
    )
    reference = cache(lambda call: call and python("plain", call))
    print(f"\n{stays:,} simulated stays, seed {seed}\n{'':<20}{'CLI':>19}{'API':>19}{'plain':>19}{'plain/API':>10}")
    if steps:
        Path("study.toml").write_text(study.to_toml())
        write_study(study, "as-is")
        cold([*CTS, "run", "study.toml", "--out", "results"])
        reference("study('linear')")
    for name in steps:
        command, call, plain_call = STEPS[name]
        row(name, command, call, reference(plain_call))
    for name in methods:
        if reason := write_study(study, name):
            print(f"{name:<20}Not timed. {reason}")
            continue
        kind = plain.COUNTERPARTS.get(name)
        row(name, f"run {name}.toml --out cli --replace", f"run({name!r})", reference(kind and f"study({kind!r})"))


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=list(STEPS))
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS), metavar="METHOD")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args(arguments)
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            os.environ["CTS_HOME"] = f"{scratch}/home"
            one_size(SIZES[size], options.seed, options.steps, options.methods)


if __name__ == "__main__":
    main(sys.argv[1:])
