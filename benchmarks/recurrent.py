"""The recurrent networks against torch's GRU and reservoirpy, with equal outputs, on one thread.

TimeNet's gain depends on how alike the series are, so it uses PhysioNet 2012 where CTS_DATA names the open cohorts.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.pretraining import physionet2012
from cts_core.data.simulated import simulate
from cts_core.features.grid import Grid, measured_over_time
from cts_core.features.scaling import Scaler
from cts_core.nets import gru, recurrent, timenet, training
from cts_core.nets.reservoir import Reservoir
from tests.references import reservoirpy_states, torch_features, torch_gru


def compare(name, ours, theirs, repeats=1, tolerance=1e-3):
    seconds, outputs = [[], []], [None, None]
    for _ in range(repeats):
        for side, work in enumerate((ours, theirs)):
            started = time.process_time()
            outputs[side] = work()
            seconds[side].append(time.process_time() - started)
    mine, other = np.min(seconds, axis=1)
    gap = np.linalg.norm(outputs[0] - outputs[1]) / np.linalg.norm(outputs[1])
    print(f"{name:60} {mine:7.3f} s against {other:7.3f} s  {other / mine:6.1f}x  relative difference {gap:.0e}")
    assert gap < tolerance


def features(stays):
    real = os.environ.get("CTS_DATA")
    tables = physionet2012(Path(real)).load() if real else simulate(stays)
    grid = Grid().compute(tables.where(np.arange(len(tables)) < stays).at_hour(48).predictors(tables.series))
    channels = Scaler.fit(grid)(grid)[..., measured_over_time(grid.columns)]
    weights = timenet.load()

    compare(
        f"TimeNet features, {'PhysioNet 2012' if real else 'simulated'}, {stays:,} stays",
        lambda: timenet.encode(weights, channels),
        # In batches that stay in the cache, as ours do.
        lambda: np.vstack([torch_features(weights, part) for part in np.array_split(channels, stays // 256 + 1)]),
    )


def reservoir_states(units):
    series = np.random.default_rng(0).normal(size=(830, 60, 2)).astype(np.float32)
    reservoir = Reservoir.random(2, units, 0.99, 1.0, 0.5, 0)
    compare(
        f"Reservoir states, {units} units, 830 stays",
        lambda: reservoir.states(series),
        lambda: reservoirpy_states(reservoir, series),
        repeats=2,
    )


def training_step(width, dtype):
    random = np.random.default_rng(0)
    layers, x = gru.initial(76, width, 2, random), torch.tensor(random.normal(size=(128, 48, 76)), dtype=torch.float32)
    head = {"output": np.float32(random.normal(size=(width, 20)) / width**0.5), "bias": np.zeros(20, np.float32)}
    weights = {name: torch.tensor(value[None], requires_grad=True) for name, value in (layers | head).items()}
    reference, output, cast = torch_gru(layers), torch.tensor(head["output"], requires_grad=True), x[None].to(dtype)

    def gradient(margins, parameters):
        return torch.autograd.grad(torch.nn.functional.softplus(margins.float()).mean(), parameters)[0].numpy()

    def ours():
        with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            margins = recurrent.forward(False)(weights, cast, training.no_dropout)
        return gradient(margins, list(weights.values()))[0].T

    compare(
        f"HealthNet forward and backward, 2 x {width}, {dtype}",
        ours,
        lambda: gradient(reference(x)[0][:, -1] @ output, [*reference.parameters(), output]),
        repeats=5,
        tolerance=0.03,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stays", type=int, default=4000)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        features(parser.parse_args().stays)
        for units in (10, 100, 200):
            reservoir_states(units)
        for width in (128, 300):
            for dtype in [torch.float32, *[torch.bfloat16] * training.BFLOAT16]:
                training_step(width, dtype)


if __name__ == "__main__":
    main()
