"""Steps that tests take on the Train page."""

from cts_core.data.cohort import Cohort
from cts_core.workspace import store
from tests.ui.widgets import choose, press


def keep(name, table):
    def fill(folder):
        table.to_csv(folder / "stays.csv", index=False)
        return Cohort(stays=folder / "stays.csv")

    return store.add_cohort(name, fill, confirmed=True)


def start(page):
    choose(page, "checkbox", "I confirm", True)
    press(page, "Start training")
    return store.runs()[0].study
