import numpy as np
import pytest
import torch

from cts_core.features.sequences import Sequences
from cts_core.io.pairing import ranges
from cts_core.nets import gru, recurrent, training
from cts_core.nets.examples import Stays
from cts_core.nets.members import Member, TrainingSettings
from cts_core.nets.reservoir import Reservoir
from cts_core.outcomes.links import LOGIT
from tests.references import reservoirpy_states, torch_gru


def random_sequences(stays, longest, rows):
    """Some steps of some stays, in any order and with repeats."""
    random = np.random.default_rng(0)
    lengths = random.integers(1, longest + 1, stays)
    steps = random.normal(size=(lengths.sum(), 3)).astype(np.float32)
    every_step = Sequences(steps, lengths, *ranges(np.zeros(stays, int), lengths))
    return every_step[random.integers(len(every_step), size=rows)]


def read_by(sequences):
    """For each row, the steps from its stay's first to its own."""
    starts = sequences.starts[sequences.stay]
    return [sequences.steps[start : stop + 1] for start, stop in zip(starts, sequences.positions, strict=True)]


def with_output(layers):
    width = len(layers["hidden0"])
    return layers | {"output": np.linspace(-1, 1, width, dtype=np.float32)[:, None], "bias": np.zeros(1, np.float32)}


def test_states_match_torch_at_every_row_across_blocks(monkeypatch):
    monkeypatch.setattr(gru, "BLOCK", 7)
    weights, sequences = gru.initial(3, 5, 2, np.random.default_rng(1)), random_sequences(30, 20, 100)
    reference = torch_gru(weights)
    expected = [reference(torch.tensor(steps))[1].detach().numpy() for steps in read_by(sequences)]
    np.testing.assert_allclose(gru.states(weights, sequences), expected, atol=1e-5)


def test_reservoir_states_match_reservoirpy_at_every_row():
    reservoir, sequences = Reservoir.random(3, 20, 0.99, 1.0, 0.3, 3), random_sequences(10, 40, 30)
    expected = reservoirpy_states(reservoir, read_by(sequences))
    np.testing.assert_allclose(reservoir.states(sequences), expected, atol=1e-5)


def test_a_batch_of_unequal_stays_has_torch_s_outputs_and_gradients():
    layers, sequences = gru.initial(3, 8, 2, np.random.default_rng(1)), random_sequences(9, 40, 40)
    numbers = np.arange(len(sequences), dtype=float)[:, None]
    member = Member(with_output(layers), sequences, numbers, np.zeros(len(sequences), bool), 0)
    stays = Stays([member], 1.0, torch.device("cpu"), torch.float32)
    packed, rows, _ = stays.batch(torch.tensor(stays.training[0][None]))
    ours = {name: torch.tensor(value[None], requires_grad=True) for name, value in member.weights.items()}
    outputs = recurrent.forward_at_rows(ours, packed, training.no_dropout)[0]
    outputs.square().sum().backward()

    reference = torch_gru(layers)
    top = torch.stack([reference(torch.tensor(steps))[0][-1] for steps in read_by(sequences)])
    expected = top @ torch.tensor(member.weights["output"])
    expected.square().sum().backward()
    torch.testing.assert_close(outputs, expected[rows.flatten().long()], atol=1e-5, rtol=0)
    for (w, b, u, c), theirs in zip(gru.layers(ours), reference.all_weights, strict=True):
        for mine, other in zip((w, u, b, c), theirs, strict=True):
            assert (mine.grad[0].t() - other.grad).norm() < 1e-4 * other.grad.norm()


def test_one_long_stay_does_not_pad_the_others():
    lengths = np.array([600, *[10] * 63])
    sequences = Sequences(np.zeros((lengths.sum(), 3), np.float32), lengths, np.arange(64), lengths - 1)
    member = Member({}, sequences, np.zeros((64, 1)), np.zeros(64, bool), 0)
    packed, _, _ = Stays([member], 1.0, torch.device("cpu"), torch.float32).batch(torch.arange(64)[None])
    assert sum(span.numel() for span in packed.spans) < 1.2 * sequences.size


@pytest.mark.slow
def test_training_weighs_the_rows():
    sequences = random_sequences(200, 5, 2000)
    sequences = sequences.with_steps(np.zeros_like(sequences.steps))
    y = np.arange(len(sequences))[:, None] % 2.0
    start = with_output(gru.initial(3, 4, 1, np.random.default_rng(1)))
    member = Member(start, sequences, y, sequences.stay % 5 == 0, 0, sample_weights=np.where(y, 1.0, 9.0))
    (trained,) = training.train(recurrent.forward_at_rows, [member], [LOGIT], TrainingSettings(0.05, 32, 20, dropout=0))
    margins = gru.states(trained.weights, sequences)[:, -1] @ trained.weights["output"] + trained.weights["bias"]
    assert LOGIT.inverse(margins).mean() == pytest.approx(0.1, abs=0.03)
