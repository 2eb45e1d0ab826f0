import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from cts_core.data.files import Files
from cts_core.errors import InputError
from cts_core.io.opening import read_table
from tests.messages import refused, values_of

FRAME = pd.DataFrame(
    {
        "id": ["007", "07", "7"],
        "seen": [datetime.date(2021, 3, 5), None, datetime.date(2021, 4, 1)],
        "lactate": [1.234, np.nan, 2.0],
        "site": [1, 2, 3],
        "died": [0, 1, 9],
    }
)
VALUES = {"site": {1: "Lung", 2: "Größe", 3: "Unknown"}, "died": {0: "Alive", 1: "Dead", 9: "Unknown"}}
WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_reads_like_its_csv_whatever_it_is_called(tmp_path, kind):
    FRAME.to_csv(tmp_path / "plain.csv", index=False)
    WRITERS[kind](FRAME, tmp_path / "stays.dat", column_labels={"lactate": "Lactate (mmol/L)"})
    pd.testing.assert_frame_equal(read_table(tmp_path / "stays.dat"), read_table(tmp_path / "plain.csv"))
    assert Files(stays=tmp_path / "stays.dat").read().labels == {"lactate": "Lactate (mmol/L)"}


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_labelled_codes_are_categories_and_yes_or_no_stays_a_number(tmp_path, kind):
    WRITERS[kind](FRAME, tmp_path / "stays", variable_value_labels=VALUES)
    tables = Files(stays=tmp_path / "stays").read()
    assert tables.stays["site"].tolist() == ["Lung", "Größe", "Unknown"]
    assert_array_equal(tables.stays["died"], [0, 1, np.nan])
    assert "1 = Dead" in tables.labels["died"]
    assert read_table(tmp_path / "stays", numbers=["site"])["site"].tolist()[:2] == [1, 2]


def test_the_missing_codes_of_spss_are_blank_and_counted(tmp_path):
    frame = pd.DataFrame({"n": [1, 2, 3, 4], "packs": [20, -9, 998, 0], "ward": ["a", "X", "b", "a"]})
    ranges = {"packs": [{"lo": 990, "hi": 999}, -9], "ward": ["X"]}
    pyreadstat.write_sav(frame, tmp_path / "stays.zsav", missing_ranges=ranges, compress=True)
    read = read_table(tmp_path / "stays.zsav")
    assert_array_equal(read["packs"], [20, np.nan, np.nan, 0])
    assert read["ward"].isna().tolist() == [False, True, False, False]
    assert {"column": "packs", "cells": 2, "example": "-9"} in values_of(read.attrs["notes"][0])["details"]


def test_single_precision_in_stata_keeps_its_decimals(tmp_path):
    pd.DataFrame({"t": np.float32([36.6])}).to_stata(tmp_path / "stays.dta", write_index=False)
    assert read_table(tmp_path / "stays.dta")["t"].tolist() == [36.6]


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_is_cut_short_is_named(tmp_path, kind):
    WRITERS[kind](FRAME, path := tmp_path / "stays")
    path.write_bytes(path.read_bytes()[:300])
    with refused(file="stays") as refusal:
        read_table(path)
    assert values_of(refusal.value).keys() == {"file", "program", "error"}


def test_a_crash_of_the_library_is_a_message(tmp_path, monkeypatch):
    pyreadstat.write_sav(FRAME, tmp_path / "stays.sav")
    (tmp_path / "pyreadstat.py").write_text("import os; os._exit(139)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(InputError, match="it is damaged"):
        read_table(tmp_path / "stays.sav")
