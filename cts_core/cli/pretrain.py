"""`cts pretrain`: train a TimeNet encoder on any series."""

import argparse
from pathlib import Path
from typing import Any


def add(commands: Any) -> None:
    parser = commands.add_parser("pretrain", help="train a TimeNet encoder on your own series")
    parser.add_argument("series", type=Path, nargs="+", help="files with a series in each row")
    parser.add_argument("--validation", type=Path, nargs="+", default=[])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=9000)
    parser.add_argument("--seed", type=int, default=0)
    parser.set_defaults(handler=pretrain)


def pretrain(options: argparse.Namespace) -> None:
    import numpy as np
    from safetensors.numpy import save_file

    from cts_core.nets import timenet

    def read(path):
        with np.load(path) as f:
            x = np.concatenate([f[name] for name in f.files if f[name].ndim == 2])
        return (x - x.mean()) / x.std()

    sets, held = [read(p) for p in options.series], [read(p) for p in options.validation]
    rng = np.random.default_rng(options.seed)
    validation = [timenet.excerpts(held, rng) for _ in range(16)]
    weights, error = timenet.pretrain(
        lambda rng: timenet.excerpts(sets, rng),
        validation,
        options.steps,
        options.seed,
        report=lambda *a: print(*a, flush=True),
    )
    about = {"format": "1", "steps": str(options.steps), "seed": str(options.seed), "validation_error": f"{error:.4f}"}
    save_file(weights, options.out, about)
