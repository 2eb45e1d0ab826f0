import numpy as np
import pandas as pd
import pytest

from cts_core.data.copies import as_one_patient, copies
from cts_core.data.lookalikes import lookalikes


def measured(seed, count, columns=8):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(count, columns)).round(2))


@pytest.mark.parametrize("copied", [1, 200])
def test_copies_point_to_their_originals(copied):
    frame = measured(0, 300)
    assert list(copies(pd.concat([frame, frame[:copied]]))) == [*range(300), *range(copied)]


@pytest.mark.parametrize("seed", range(5))
def test_strangers_who_coincide_are_no_copies(seed):
    draw = np.random.default_rng(seed)
    flags = pd.DataFrame(draw.normal(size=(3000, 1)) + draw.normal(size=(3000, 16)) > 1)
    height, weight = draw.normal(170, 9, 3000).round(), draw.normal(80, 15, 3000).round()
    derived = pd.DataFrame({"height": height, "weight": weight, "bmi": weight / height**2, "sex": flags[0]})
    blank = measured(seed, 300).reindex(range(400))
    for frame in (flags, derived, derived[:300], blank):
        assert frame.duplicated().any()
        assert list(copies(frame)) == list(range(len(frame)))
        assert lookalikes(frame) is None


def test_a_copy_brings_its_patients_other_stays_along():
    assert list(as_one_patient(np.array(list("pqqr")), np.array([0, 0, 2, 3]))) == list("pppr")


@pytest.mark.parametrize("kind", ["jitter", "stable columns", "runs"])
def test_repeat_patients_without_an_id_are_linked(kind):
    draw, patient = np.random.default_rng(0), np.repeat(np.arange(200), 3)
    if kind != "runs":
        patient = draw.permutation(patient)
    frame, fresh = measured(1, 200).iloc[patient].reset_index(drop=True), measured(2, 600)
    frame += fresh * {"jitter": 0.05, "stable columns": np.arange(8) >= 4, "runs": 0.45}[kind]
    same_as = lookalikes(frame).same_as
    assert (pd.Series(same_as).groupby(patient).nunique() == 1).mean() > 0.9
    assert len(set(same_as)) > 130
    assert lookalikes(fresh.sort_values(0)) is None
