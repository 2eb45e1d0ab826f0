"""`cts pretrain`: train a TimeNet encoder on any series."""

import argparse
from pathlib import Path
from typing import Any

from cts_core.errors import InputError


def add(commands: Any) -> None:
    parser = commands.add_parser("pretrain", help="train a TimeNet encoder on your own series", description=__doc__)
    sets = "tables or .npz files with a series in each row, or a folder of .npz files with an index.csv (name, role)"
    parser.add_argument("series", type=Path, nargs="+", help=sets)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the encoder, a .safetensors file")
    parser.add_argument("--steps", type=int, default=9000, help="batches of 64 series (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="fixes every random choice")
    parser.set_defaults(handler=handle)


def handle(options: argparse.Namespace) -> None:
    if options.steps < 1 or options.seed < 0:
        raise InputError("--steps must be 1 or more, and --seed 0 or more.")
    if options.out.suffix != ".safetensors" or options.out.is_dir():
        raise InputError(f"--out must name a file that ends in .safetensors, not {options.out.name}.")

    import numpy as np

    from cts_core.io.series import listed, read_series
    from cts_core.nets import autoencoder, timenet

    rng = np.random.default_rng(options.seed)
    training, held = (
        [read_series(file) for path in options.series for file in listed(path, role)]
        for role in ("train", "validation")
    )
    if not training:
        raise InputError("No set has the role 'train' in index.csv. Give that role to the sets to learn from.")
    if not held:  # A tenth of each set chooses the best weights.
        parts = [np.split(rng.permutation(series), [len(series) // 10 or 1]) for series in training]
        held, training = [part[0] for part in parts], [part[1] for part in parts]
    weights, error = autoencoder.pretrain(
        lambda rng: autoencoder.excerpts(training, rng),
        [autoencoder.excerpts(held, rng) for _ in range(autoencoder.VALIDATION_BATCHES)],
        options.steps,
        options.seed,
        report=lambda step, error: print(f"Step {step:,}: error {error:.4f} on held-out series", flush=True),
    )
    about = {"steps": str(options.steps), "seed": str(options.seed), "validation_error": f"{error:.4f}"}
    timenet.save(weights, options.out, about)
    print(f"Saved {options.out}. To use it, give its path as `encoder` under [settings.timenet].")
