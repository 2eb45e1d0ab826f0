import pickle

from cts_core import Cohort
from cts_core.data.disclosure import PublicWording


def test_a_loss_is_marked_whatever_the_file_is_called_and_survives_the_cache(tmp_path):
    path = tmp_path / "left {out}.csv"
    path.write_text("lab,ward\n1.5,a\n2.5,A\n<0.5,a\n3.5,b\n")
    tables = pickle.loads(pickle.dumps(Cohort(stays=path).read()))
    (loss,) = tables.issues
    assert (loss.code, loss.columns, loss.stops) == ("values-lost", ("lab",), False)
    assert loss.values["details"][0].values == {"column": "lab", "cells": 1, "example": "<0.5"}
    # The other note says that two spellings were read as one, which loses nothing.
    assert len(tables.notes) == 2 and loss.message in tables.notes
    public = PublicWording().say(loss.summary)
    assert public == "In left {out}.csv, values given as a limit were read as the limit itself: lab."
