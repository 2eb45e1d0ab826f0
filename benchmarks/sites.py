"""Studies across sites: how often the ranges hold in simulated sites, and GUSTO-I's sixteen regions.

The second part needs CTS_DATA.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri

from benchmarks.measure import CTS, measure
from cts_core import Study
from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.outcomes.binary import Binary
from cts_core.protocols.by_site import BySite

RATE, AUROC = 0.15, 0.8
STUDY = Path(__file__).parent / "studies" / "gusto-sites.toml"


def simulated(random, sites, tau):
    """Patients of sites whose true logit AUROC and log observed/expected are normal with deviation `tau`."""
    site = np.repeat(np.arange(sites), random.integers(100, 700, sites))
    gap = np.sqrt(2) * ndtri(expit(random.normal(logit(AUROC), tau, sites)))[site]
    truth = random.random(len(site)) < RATE
    # The risks' mean is known, so that the true ratio is too.
    risk = ndtr(random.normal(size=len(site)) + gap * truth)
    mean = (1 - RATE) / 2 + RATE * ndtr(gap / np.sqrt(2))
    risk *= RATE / mean / np.exp(random.normal(0, tau, sites))[site]
    return site, HeldOut.of(Binary(1.0 * truth), risk.clip(max=1))


def coverage(sites, tau, cohorts):
    random, rows = np.random.default_rng([sites, round(100 * tau)]), []
    for _ in range(cohorts):
        site, held = simulated(random, sites, tau)
        scores = BySite().pool({str(each): held.take(site == each) for each in range(sites)}, Scorer(held.rows))
        intervals, row = scores.intervals(Binary.metrics), {}
        for name, link, truth in [("auroc", logit, AUROC), ("observed_expected", np.log, 1)]:
            model = scores.estimate.models[list(Binary.metrics).index(name)]
            row[name, "new site"] = np.diff(ndtr((model.new_site() - link(truth)) / tau))[0]
            row[name, "typical site"] = intervals[name][1] <= truth <= intervals[name][2]
        rows.append(row)
    return pd.DataFrame(rows).mean()


def gusto(data):
    with tempfile.TemporaryDirectory() as name:
        folder, study = Path(name), Study.load(STUDY).relocated(lambda path: data / "gusto" / path.name)
        (folder / "study.toml").write_text(study.to_toml(), "utf-8")
        cost = measure([*CTS, "run", folder / "study.toml", "--out", folder / "out"], folder / "home")
        pooled = pd.read_csv(folder / "out" / "across_sites.csv").set_index("metric")
    print(f"\nGUSTO-I (target: an AUROC of 0.82 in two minutes) {cost}")
    print(pooled.loc[["auroc", "observed_expected", "calibration_slope"], "estimate":].round(4).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=200, help="simulated cohorts for each row; 0 skips them")
    parser.add_argument("--no-gusto", action="store_true")
    options = parser.parse_args()
    if options.cohorts:
        cases = [(10, 0.05), (10, 0.15), (10, 0.3), (20, 0.15)]
        table = pd.DataFrame({case: coverage(*case, options.cohorts) for case in cases}).T
        print("Simulated: coverage (target for a new site: 0.92 to 0.97)")
        print(table.rename_axis(["sites", "tau"]).round(3).to_string())
    if os.environ.get("CTS_DATA") and not options.no_gusto:
        gusto(Path(os.environ["CTS_DATA"]).resolve())


if __name__ == "__main__":
    main()
