"""How many faults the codebook and the audit catch in simulated cohorts, and how many sound cohorts they stop."""

import argparse
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from zlib import crc32

from benchmarks.cohorts import Draft, clean, draft
from benchmarks.faults import FAULTS
from cts_core.errors import InputError
from cts_core.issues import Issue
from cts_core.studies.audit import audit
from cts_core.studies.design import Design, design


def _examine(made: Draft, folder: Path) -> tuple[Design | None, list[Issue]]:
    """A refusal to read the files counts as a stop about the columns that it names."""
    try:
        plan = design(made.study(folder))
    except InputError as refusal:
        named = [name for name in made.stays if f"'{name}'" in str(refusal)]
        return None, [Issue("refused", refusal.message, (name,)) for name in named or [""]]
    return plan, audit(plan)


def missed(name: str, seeds: Iterable[int], folder: Path) -> list[int]:
    """The seeds whose cohort, with this fault planted, is neither handled rightly nor stopped for it."""
    misses = []
    for seed in seeds:
        made = draft([crc32(name.encode()), seed])
        handled = FAULTS[name](made)
        if not handled(*_examine(made, folder)):
            misses.append(seed)
    return misses


def false_stops(seeds: Iterable[int], folder: Path) -> dict[int, list[str]]:
    """For each sound cohort that is stopped, the kinds of its stops."""
    stops = {seed: [each.code for each in _examine(clean(seed), folder)[1] if each.stops] for seed in seeds}
    return {seed: kinds for seed, kinds in stops.items() if kinds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", metavar="WORD", help="plant only the faults with this in their name")
    parser.add_argument("--each", type=int, default=30, help="cohorts for each fault")
    parser.add_argument("--clean", type=int, default=500, help="cohorts without a fault")
    parser.add_argument("--seed", type=int, default=10_000, help="the first seed; lower ones were used in development")
    options = parser.parse_args()
    names = [name for name in FAULTS if options.each and any(word in name for word in options.faults or [""])]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CTS_HOME"] = scratch
        caught = 0
        for name in names:
            misses = missed(name, range(options.seed, options.seed + options.each), Path(scratch))
            caught += options.each - len(misses)
            print(f"{name:<36}{options.each - len(misses):>4} of {options.each}  {misses or ''}", flush=True)
        if names:
            print(f"Caught: {caught} of {len(names) * options.each} ({caught / len(names) / options.each:.1%})")
        if options.clean:
            stops = false_stops(range(options.seed, options.seed + options.clean), Path(scratch))
            print(f"False stops: {len(stops)} of {options.clean} ({len(stops) / options.clean:.1%})  {stops or ''}")


if __name__ == "__main__":
    main()
