import numpy as np
import pandas as pd

from cts_core.workspace import jobs, store
from tests.ui.test_train import keep, start
from tests.ui.widgets import choose, press


def test_a_match_with_one_cohort_does_not_follow_the_source_to_another(open_page, home, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: None)
    draw = np.random.default_rng(0)

    def cohort(name, column, scale):
        values = {"age": draw.integers(20, 90, 300), column: scale * draw.lognormal(0, 0.3, 300)}
        return keep(name, pd.DataFrame(values | {"died": draw.integers(0, 2, 300)}).round(2))

    donor, north, south = cohort("donor", "scr", 1), cohort("north", "creatinine", 88), cohort("south", "creatinine", 1)
    for target, scale in ((north, 88.4), (south, 1)):
        page = open_page("2_Train.py", cohort=target.key)
        choose(page, "radio", "Borrow from", "cohort")
        choose(page, "selectbox", "Source cohort", donor.key)
        press(page, "Confirm these matches")
        assert start(page).source.cohort.match["scr"].scale == scale
    assert not store.find_cohort(donor.key).cohort.match
