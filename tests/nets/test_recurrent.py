import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from cts_core.errors import InputError
from cts_core.nets import autoencoder, gru, recurrent, timenet, training
from cts_core.nets.reservoir import Reservoir
from tests.references import reservoirpy_states, torch_features, torch_gru


def random_series(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def test_states_match_torch_across_blocks():
    weights, series = gru.initial(3, 5, 2, np.random.default_rng(1)), random_series(gru.BLOCK + 7, 6, 3)
    top, final = (each.detach().numpy() for each in torch_gru(weights)(torch.tensor(series)))
    states = gru.states(weights, series, averaged=True)
    np.testing.assert_allclose(states[..., :5], final.swapaxes(0, 1), atol=1e-5)
    np.testing.assert_allclose(states[:, -1, 5:], top.mean(axis=1), atol=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.05)])
def test_hand_written_gradients_match_autograd(dtype, tolerance):
    layers, series = gru.initial(3, 8, 2, np.random.default_rng(1)), torch.tensor(random_series(9, 6, 3))
    output = {"output": random_series(16, 2), "bias": np.zeros(2, np.float32)}
    ours = {name: torch.tensor(value[None], requires_grad=True) for name, value in (layers | output).items()}
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        recurrent.forward(True)(ours, series[None].to(dtype), training.no_dropout).float().square().sum().backward()
    reference = torch_gru(layers)
    top = reference(series)[0]
    (torch.cat([top[:, -1], top.mean(1)], 1) @ torch.tensor(output["output"])).square().sum().backward()
    for (w, b, u, c), theirs in zip(gru.layers(ours), reference.all_weights, strict=True):
        for mine, other in zip((w, u, b, c), theirs, strict=True):
            assert (mine.grad[0].t() - other.grad).norm() < tolerance * other.grad.norm()


@given(arrays(np.float32, array_shapes(min_dims=3, max_dims=3, max_side=6), elements=st.sampled_from([0, 1, -0.5])))
def test_sharing_beginnings_changes_no_feature(series):
    weights = timenet.load()
    np.testing.assert_allclose(timenet.encode(weights, series), torch_features(weights, series), atol=2e-5)


def test_sharing_beginnings_across_blocks():
    weights, series = timenet.load(), random_series(gru.BLOCK, 8, 3).round()
    np.testing.assert_allclose(timenet.encode(weights, series), torch_features(weights, series), atol=2e-5)


def test_a_stay_s_features_do_not_depend_on_the_other_stays():
    weights, series = timenet.load(), random_series(300, 8, 3).round(1)
    np.testing.assert_allclose(timenet.encode(weights, series)[:7], timenet.encode(weights, series[:7]), atol=1e-5)


def test_the_shipped_encoder_keeps_more_of_a_series_than_an_untrained_one():
    series = random_series(1500, 24).cumsum(axis=1) / 4

    def forgotten(weights):
        # Noise stands for any reader that cannot use vanishingly small differences.
        features = timenet.encode(weights, series[..., None]) + 0.02 * random_series(1500, 180)
        fit = np.linalg.lstsq(features[:1000], series[:1000])[0]
        return np.mean((features[1000:] @ fit - series[1000:]) ** 2)

    assert forgotten(timenet.load()) < 0.6 * forgotten(timenet.untrained())


def test_pretraining_learns_to_rebuild():
    def levels(rng):
        return np.repeat(rng.normal(size=(16, 1)), 4, axis=1).astype(np.float32)

    assert autoencoder.pretrain(levels, [levels(np.random.default_rng(9))], 40, 0)[1] < 0.2


@pytest.mark.parametrize("content", [b"", b"not weights at all"])
def test_a_damaged_encoder_is_explained(tmp_path, content):
    (tmp_path / "bad.safetensors").write_bytes(content)
    with pytest.raises(InputError, match="cts pretrain"):
        timenet.load(tmp_path / "bad.safetensors")


def test_an_encoder_of_another_shape_is_refused(tmp_path):
    timenet.save(gru.initial(1, 7, 3, np.random.default_rng(0)), tmp_path / "small.safetensors", {})
    with pytest.raises(InputError, match="not a TimeNet encoder"):
        timenet.load(tmp_path / "small.safetensors")


@pytest.mark.parametrize(("units", "leak"), [(10, 1.0), (50, 0.3)])
def test_reservoir_states_match_reservoirpy(units, leak):
    reservoir, series = Reservoir.random(2, units, 0.99, 1.0, leak, 3), random_series(5, 60, 2)
    assert np.abs(np.linalg.eigvals(reservoir.recurrent)).max() == pytest.approx(0.99, abs=1e-5)
    np.testing.assert_allclose(reservoir.states(series), reservoirpy_states(reservoir, series), atol=1e-5)


@given(st.integers(0, 1000))
def test_reservoir_states_do_not_depend_on_the_order_of_patients(seed):
    reservoir, series = Reservoir.random(2, 100, 0.99, 1.0, 0.5, 0), random_series(700, 5, 2)
    order = np.random.default_rng(seed).permutation(len(series))
    np.testing.assert_allclose(reservoir.states(series[order]), reservoir.states(series)[order], atol=1e-6)
