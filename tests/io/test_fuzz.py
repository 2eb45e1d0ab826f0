"""Whatever is written comes back, and whatever else is given ends in a message."""

import csv
import gzip
import io
import os
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cts_core.data.export import to_csv
from cts_core.data.files import Files
from cts_core.data.roles import guess_roles
from cts_core.errors import InputError
from cts_core.io.opening import read_table

pytestmark = pytest.mark.filterwarnings("error")
fuzz = settings(max_examples=int(os.environ.get("CTS_FUZZ_EXAMPLES", 60)))

words = st.text("abÄéß ,;|\t\"'=", max_size=6).map(lambda text: f"w{text}w")
numbers = st.none() | st.integers(-(10**9), 10**9).map(lambda number: number / 100)
moments = st.datetimes(pd.Timestamp("1900-01-01").to_pydatetime(), pd.Timestamp("2200-01-01").to_pydatetime())
AWKWARD = (
    "", " ", "1", "2", "007", "7.0", "1,234", "1.234", "-1", "1e999", "<5", ">", "NA", "N/A", "Total", "kg",
    "x", "X", "yes", "=1", "'=", '"', '""', '"a,b"', "05/03/2021", "23/02/2021", "2021-03-05 10:00",
    "0000-00-00", "12:30", "٣", "²", "é", "id", "\n", ",", ";", "9" * 20, "5 kg", "5%", "2021-03-05T25:61Z",
)  # fmt: skip


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@pytest.mark.slow
@fuzz
@given(
    rows=st.lists(st.tuples(words, numbers, moments), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Export"]], [["Export", "", ""], []]]),
    spelling=st.sampled_from(["%Y-%m-%d %H:%M:%S.%f", "%d %b %Y %I:%M:%S.%f %p"]),
)
def test_what_is_written_comes_back(folder, rows, separator, decimal, encoding, line_end, quoting, title, spelling):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([*title, ["word", "number", "moment"]])
    for word, number, moment in rows:
        writer.writerow([word, "" if number is None else str(number).replace(".", decimal), f"{moment:{spelling}}"])
    (folder / "a.csv").write_bytes(text.getvalue().encode(encoding))
    frame = read_table(folder / "a.csv")
    word, number, moment = map(list, zip(*rows, strict=True))
    assert (frame["word"].tolist(), frame["moment"].tolist()) == (word, moment)
    np.testing.assert_array_equal(frame["number"], np.array(number, float))
    (folder / "b.csv").write_bytes(to_csv(frame).encode())
    pd.testing.assert_frame_equal(read_table(folder / "b.csv"), frame)


def tables(header):
    cells = st.lists(st.sampled_from(AWKWARD), min_size=len(header), max_size=len(header))
    return st.lists(cells, max_size=4).map(lambda rows: "\n".join(",".join(row) for row in [header, *rows]))


@fuzz
@given(st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=3).flatmap(tables))
def test_awkward_cells_give_a_table_or_a_message(folder, text):
    (folder / "a.csv").write_bytes(text.encode())
    with suppress(InputError):
        frame = read_table(folder / "a.csv")
        assert len(frame) <= text.count("\n")
        assert len(list(csv.reader(io.StringIO(to_csv(frame))))) == len(frame) + 1
        assert len(Files(stays=folder / "a.csv", **guess_roles(folder / "a.csv")).read()) == len(frame)


@fuzz
@given(
    st.lists(st.sampled_from(AWKWARD), min_size=2, max_size=2),
    st.lists(st.lists(st.sampled_from(AWKWARD), min_size=4, max_size=4), max_size=3),
    st.sampled_from(["id,time,variable,value,unit", "id,time,a,b,c"]),
)
def test_awkward_measurements_give_a_cohort_or_a_message(folder, admitted, rows, header):
    (folder / "a.csv").write_bytes(f"id,admitted\n1,{admitted[0]}\n2,{admitted[1]}".encode())
    (folder / "b.csv").write_bytes("\n".join([header, *(",".join(["1", *row]) for row in rows)]).encode())
    paths = {"stays": folder / "a.csv", "events": folder / "b.csv"}
    with suppress(InputError):
        events = Files(**paths, **guess_roles(**paths)).read().events
        assert np.isfinite(events[["hour", "value"]]).all(axis=None)


@pytest.fixture(scope="module")
def saved():
    frame, book = pd.DataFrame({"id": ["a", "b"], "x": [1.5, None], "when": pd.Timestamp("2021-03-05")}), io.BytesIO()
    frame.to_excel(book, index=False)
    text = frame.to_csv(index=False)
    return [text.encode(), text.encode("utf-16"), gzip.compress(text.encode()), frame.to_parquet(), book.getvalue()]


@fuzz
@given(st.integers(0, 4), st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3))
def test_damaged_bytes_give_a_table_or_a_message(folder, saved, which, place, lost, gained):
    at = int(place * len(saved[which]))
    (folder / "a").write_bytes(saved[which][:at] + gained + saved[which][at + lost :])
    with suppress(InputError):
        assert len(read_table(folder / "a")) <= 5
