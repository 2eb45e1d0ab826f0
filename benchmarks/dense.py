"""61 dense fits of equal epochs: stacked, against a sequential torch loop and, if given, ADAPT's FineTuning.

For ADAPT, install `adapt` in an environment of its own and name that environment's Python in CTS_ADAPT_PYTHON.
"""

import os
import subprocess
import sys
import time

import numpy as np

FRACTIONS = {0.01: 10, 0.05: 10, 0.1: 10, 0.25: 10, 0.5: 10, 0.75: 10, 1.0: 1}
POOL, FEATURES, WIDTHS, EPOCHS = 10_000, 140, (128, 64, 32), 10


def draws(fraction):
    """Each repeat's rows, of which every fifth is held back for validation."""
    random = np.random.default_rng(0)
    for _ in range(FRACTIONS[fraction]):
        x = random.standard_normal((round(POOL * fraction), FEATURES), np.float32)
        y = (x[:, :5].sum(axis=1) + 2 * random.normal(size=len(x)) > 3).astype(np.float32)
        yield x, y[:, None], np.arange(len(x)) % 5 == 0


def stacked(repeats):
    from cts_core.nets import dense, training
    from cts_core.nets.members import Member, TrainingSettings
    from cts_core.outcomes.links import LOGIT

    members = [
        Member(dense.initial([FEATURES, *WIDTHS, 1], "relu", "small", np.random.default_rng(seed)), *draw, seed)
        for seed, draw in enumerate(repeats)
    ]
    schedule = TrainingSettings(epochs=EPOCHS, patience=EPOCHS)
    return [each.loss for each in training.train(dense.forward("relu", range(4)), members, [LOGIT], schedule)]


def sequential(repeats):
    import torch
    from torch import nn

    losses, sizes = [], [FEATURES, *WIDTHS]
    for x, y, held in (map(torch.tensor, draw) for draw in repeats):
        blocks = [
            nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Dropout(0.3)) for a, b in zip(sizes, WIDTHS, strict=False)
        ]
        network, loss = nn.Sequential(*blocks, nn.Linear(WIDTHS[-1], 1)), nn.BCEWithLogitsLoss()
        optimiser, own, scores = torch.optim.Adam(network.parameters()), torch.nonzero(~held)[:, 0], []
        for _ in range(EPOCHS):
            for rows in own[torch.randperm(len(own))].split(128):
                optimiser.zero_grad()
                loss(network.train()(x[rows]), y[rows]).backward()
                optimiser.step()
            with torch.no_grad():
                scores.append(loss(network.eval()(x[held]), y[held]).item())
        losses.append(min(scores))
    return losses


def adapt(repeats):
    import tensorflow as tf
    from adapt.parameter_based import FineTuning

    layers, losses = tf.keras.layers, []
    for x, y, held in repeats:
        hidden = [each for width in WIDTHS for each in (layers.Dense(width, activation="relu"), layers.Dropout(0.3))]
        encoder, task = tf.keras.Sequential(hidden), tf.keras.Sequential([layers.Dense(1, activation="sigmoid")])
        model = FineTuning(encoder, task, training=True, loss="bce", optimizer=tf.keras.optimizers.Adam(), verbose=0)
        model.fit(x[~held], y[~held], epochs=EPOCHS, batch_size=128, verbose=0)
        losses.append(float(np.mean(tf.keras.losses.binary_crossentropy(y[held], model.predict(x[held], verbose=0)))))
    return losses


def timed(fit):
    work = [list(draws(fraction)) for fraction in FRACTIONS]
    fit(work[0][:1])  # Imports and first-call costs count for nobody.
    started = time.perf_counter()
    losses = [loss for repeats in work for loss in fit(repeats)]
    return time.perf_counter() - started, float(np.mean(losses))


def main():
    import torch

    torch.set_num_threads(1)
    found = {"stacked": timed(stacked), "torch loop": timed(sequential)}
    if python := os.environ.get("CTS_ADAPT_PYTHON"):
        one_thread = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1", "OMP_NUM_THREADS": "1"}
        printed = subprocess.check_output([python, "-P", __file__, "adapt"], env=os.environ | one_thread, text=True)
        found["ADAPT"] = tuple(map(float, printed.split()[-2:]))
    else:
        print("Skipped: ADAPT, since CTS_ADAPT_PYTHON is unset.")
    for name, (seconds, loss) in found.items():
        print(f"{name}: {seconds:.1f} s on one thread, {seconds / found['stacked'][0]:.1f}x; held-out loss {loss:.3f}")


if __name__ == "__main__":
    print(*timed(adapt)) if sys.argv[1:] else main()
