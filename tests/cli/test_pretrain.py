import numpy as np
import pandas as pd
import pytest

from cts_core.cli import main
from cts_core.io.series import read_series
from cts_core.nets import autoencoder, timenet

WAVES = np.sin(np.arange(20) / 3 + np.arange(12)[:, None])


def pretrain(*files, out):
    return main(["pretrain", *map(str, files), "--out", str(out), "--steps", "2"])


@pytest.fixture(autouse=True)
def _brief_validation(monkeypatch):
    monkeypatch.setattr(autoencoder, "VALIDATION_BATCHES", 1)


@pytest.mark.slow
def test_a_table_gives_an_encoder_and_the_same_one_again(tmp_path):
    pd.DataFrame(WAVES).add_prefix("t").to_csv(tmp_path / "waves.csv", index=False)
    outs = [tmp_path / "a.safetensors", tmp_path / "b.safetensors"]
    assert [pretrain(tmp_path / "waves.csv", out=out) for out in outs] == [0, 0]
    first, second = (timenet.load(out)["hidden0"] for out in outs)
    assert (first == second).all() and (first != timenet.untrained()["hidden0"]).any()


def test_a_folder_s_test_sets_are_never_opened(tmp_path):
    (tmp_path / "index.csv").write_text("name,role\na,train\nb,validation\nabsent,test\n")
    for name in "ab":
        np.savez(tmp_path / name, X_train=WAVES, y_train=np.zeros(12))
    assert pretrain(tmp_path, out=tmp_path / "own.safetensors") == 0


def test_gaps_are_bridged_and_short_rows_stretched(tmp_path):
    rows = np.tile(np.arange(20.0), (3, 1))
    rows[1, 5:9], rows[2] = np.nan, np.r_[np.linspace(0, 19, 10), [np.nan] * 10]
    np.savez(tmp_path / "ragged", rows)
    series = read_series(tmp_path / "ragged.npz")
    np.testing.assert_allclose(series, series[[0, 0, 0]], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("short.csv", "a,b\n1,2\n3,4\n", "at least 8 numbers"), ("broken.npz", "text", "arrays of numbers")],
)
def test_bad_series_are_explained(tmp_path, capsys, name, content, message):
    (tmp_path / name).write_text(content)
    assert pretrain(tmp_path / name, out=tmp_path / "own.safetensors") == 2
    assert message in capsys.readouterr().err
