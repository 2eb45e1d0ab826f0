"""The vectorised bootstrap against a scikit-learn loop over the same resamples, on simulated predictions.

python -m benchmarks.bootstrap
"""

import time
import tracemalloc

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.outcomes.binary import Binary
from cts_core.stats.bootstrap import RESAMPLES, Bootstrap

# Test rows, event rate, repeats, and how many of the resamples the loop is timed on.
CASES = [(4300, 0.03, 10, 1000), (4300, 0.3, 10, 1000), (120_000, 0.1, 3, 50)]


def compare(rows, rate, repeats, looped):
    random = np.random.default_rng(0)
    truth = (random.random(rows) < rate).astype(float)
    risks = expit(random.normal(size=(repeats, rows)) + truth - 2)
    held = HeldOut(Binary(truth), np.arange(rows), np.arange(repeats), risks, risks > rate)
    scorer = Scorer(np.arange(rows))

    tracemalloc.start()
    scorer.score(held)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    started = time.process_time()
    scorer.score(held)
    ours = (time.process_time() - started) / repeats

    bootstrap = Bootstrap.draw(scorer.patients, scorer.seed)
    samples = [np.repeat(held.rows, bootstrap.counts[:, resample]) for resample in range(looped)]
    started = time.process_time()
    areas = [roc_auc_score(truth[sample], risks[0, sample]) for sample in samples]
    loop = (time.process_time() - started) * RESAMPLES / looped
    gap = np.abs(
        bootstrap.apply(held.outcome.statistic(risks[:1], held.alerts[:1]))[0, 0, 1 : looped + 1] - areas
    ).max()
    print(
        f"{rows:,} rows, {rate:.0%} events: every metric in {ours * 1e3:.1f} ms a fit, {peak / 1e6:.0f} MB; "
        f"scikit-learn's AUROC alone {loop * 1e3:,.0f} ms: {loop / ours:.0f}x (target 50x). Largest gap {gap:.0e}."
    )


def main():
    for case in CASES:
        compare(*case)


if __name__ == "__main__":
    main()
