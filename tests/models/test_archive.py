"""The model file: its tags and revisions, damage, and earlier formats."""

import hashlib
import json
import os
import zipfile
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from cts_core import InputError, Model
from cts_core.data.tables import Tables, make_events
from cts_core.features.base import Inputs
from cts_core.features.grid import Grid
from cts_core.features.sparse import Latest
from cts_core.features.summaries import SUMMARIES, Summaries
from cts_core.methods.base import Fitted
from cts_core.methods.boosters import without_statistics
from cts_core.methods.boosting import Trees
from cts_core.migrations.model_files import column_from_label
from cts_core.parts import PARTS, PLUGIN

PATIENT = "id,age,heart_rate,creatinine,lactate\n1,70,110,2,4\n"
VIEWS = {**SUMMARIES, "grid": Grid(), "joined": Grid(6, True), "latest": Latest()}
# What each view gives for `stays()`, by its revision. If one changes, raise the view's revision and add its new figure.
PINNED = {
    "default": {1: ("a07603", -16.0)},
    "rich": {1: ("5d2520", 124.1)},
    "portable": {1: ("55d358", -42.7)},
    "paper": {1: ("cd4b44", -28.4)},
    "subwindows": {1: ("1c5417", -18.1)},
    "grid": {1: ("b00210", 101.7)},
    "joined": {1: ("b00210", 90.2)},
    "latest": {1: ("f78e87", 144.3)},
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    model = Model.load("icu-mortality")
    Model(next(model.fitted.find(Trees)), model.card).save(folder / "good.cts")
    (folder / "patient.csv").write_text(PATIENT)
    return folder


def stays():
    hour = np.arange(40) * 7 % 25
    values = np.where(np.arange(40) % 4 == 3, np.arange(40) % 3 % 2, (np.arange(40) * 37 % 23) / 2)
    events = make_events(np.arange(40) % 3, hour, np.where(np.arange(40) % 4 == 3, "rhythm", "rate"), values)
    static = pd.DataFrame({"age": [50, np.nan, 70, 80], "sex": pd.Categorical(["F", "M", None, "F"])}, list("abcd"))
    return Tables(static, np.array(list("abcd"), object), events, {"rhythm": ("AF", "Sinus")}).at_hour(24)


def figure(view):
    features = view.compute(stays())
    values = features.values.toarray() if isinstance(view, Latest) else features.values
    weights = np.cos(np.arange(values.size)).reshape(values.shape)
    labels = "".join(column.variable + column.detail for column in features.columns)
    return hashlib.sha256(labels.encode()).hexdigest()[:6], round(
        float((np.nan_to_num(values, nan=-7) * weights).sum()), 1
    )


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_gives_the_numbers_of_its_revision(name):
    assert figure(VIEWS[name]) == PINNED[name][VIEWS[name].revision]


@pytest.mark.parametrize("name", VIEWS)
def test_a_feature_of_format_1_gets_the_meaning_that_its_view_gives_it(name):
    for column in VIEWS[name].compute(stays()).columns:
        assert astuple(column_from_label(column.variable, column.detail)) == astuple(column)


@pytest.mark.parametrize(("format_", "run"), [(1, "27e77b68593f"), (2, "a541a58b2d91")])
def test_an_older_file_is_saved_without_counts_and_with_the_same_predictions(format_, run, tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / f"formats/format-{format_}.zip") as workspace:
        old = Model.load(workspace.extract(f"runs/{run}/models/mortality/adapted-gbm.cts", tmp_path))
    old.save(tmp_path / "new.cts")
    assert json.loads(zipfile.Path(tmp_path / "new.cts", "manifest.json").read_bytes())["format"] == 3
    new = Model.load(tmp_path / "new.cts")
    assert new.card == old.card and len(new.card.id) == 12
    assert set(Model.load("icu-mortality").card.sketches) <= set(new.card.sketches)  # It was adapted from that.
    patients = stays()
    np.testing.assert_array_equal(new.apply(patients), old.apply(patients))
    boosters = [[raw for trees in model.fitted.find(Trees) for raw in trees.boosters] for model in (old, new)]
    assert boosters[0] != boosters[1] == list(map(without_statistics, boosters[0]))


def test_a_changed_view_never_scores_an_older_model(saved, monkeypatch):
    monkeypatch.setattr(Summaries, "revision", 2)
    for name in (saved / "good.cts", "icu-aki"):
        with pytest.raises(InputError, match="predictions would change"):
            Model.load(name)


def test_every_part_has_a_tag_that_no_plugin_can_take(saved, monkeypatch):
    monkeypatch.setattr("cts_core.parts.PARTS", parts := dict(PARTS))
    own = [kind for kind in PARTS.values() if kind.__module__.startswith("cts_core") and not kind.__abstractmethods__]
    assert [kind.__name__ for kind in own if kind.tag.startswith(PLUGIN)] == []
    type("Trees", (Fitted,), {"__module__": "plugin"})
    assert parts["Trees"] is Trees and PLUGIN + "Trees" in parts
    with pytest.raises(TypeError, match="belongs to"):
        type("Forest", (Fitted,), {"__module__": "plugin", "tag": "Trees"})


def arrays(change):
    def damage(entries, manifest):
        loaded = safetensors.numpy.load(entries["arrays.safetensors"])
        entries["arrays.safetensors"] = safetensors.numpy.save({name: change(each) for name, each in loaded.items()})

    return damage


DAMAGE = {
    "weights that are not numbers": arrays(lambda array: array * np.nan),
    "infinite weights": arrays(lambda array: array + np.inf),
    "arrays of the wrong length": arrays(lambda array: np.r_[array, array]),
    "trees cut short": lambda entries, _: entries.update({"booster0.ubj": entries["booster0.ubj"][:5000]}),
    "text for trees": lambda entries, _: entries.update({"booster0.ubj": b"hello"}),
    "no trees": lambda entries, _: entries.pop("booster0.ubj"),
    "empty fields": lambda _, manifest: manifest["model"]["fields"].update(view=None, columns=None),
    "an unknown unit": lambda _, manifest: manifest["card"]["codebook"]["columns"]["age"].update(unit="furlong"),
    "a variable without its range": lambda _, manifest: manifest["card"]["reference"]["profiles"].pop("age"),
}


@pytest.mark.parametrize("signed_again", [False, True])
@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_refused_even_under_a_matching_checksum(saved, tmp_path, name, signed_again):
    with zipfile.ZipFile(saved / "good.cts") as good:
        entries = {entry: good.read(entry) for entry in good.namelist()}
    manifest = json.loads(entries.pop("manifest.json"))
    DAMAGE[name](entries, manifest)
    if signed_again:
        manifest["sha256"] = {entry: hashlib.sha256(content).hexdigest() for entry, content in entries.items()}
    with zipfile.ZipFile(tmp_path / "bad.cts", "w") as bad:
        for entry, content in (entries | {"manifest.json": json.dumps(manifest)}).items():
            bad.writestr(entry, content)
    with pytest.raises(InputError, match="damaged"):
        Model.load(tmp_path / "bad.cts").predict(saved / "patient.csv")


def test_scoring_limits_the_libraries_that_it_loads_to_one_thread(saved, monkeypatch):
    seen = []

    def margin(self, inputs: Inputs):
        seen.append(os.environ["OMP_NUM_THREADS"])
        return np.zeros(len(inputs))

    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    monkeypatch.setattr(Trees, "margin", margin)
    Model.load(saved / "good.cts").predict(saved / "patient.csv")
    assert seen == ["1"] and os.environ["OMP_NUM_THREADS"] == "4"
