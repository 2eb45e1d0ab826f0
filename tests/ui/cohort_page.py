"""Using the Cohorts page under AppTest, which forgets the open tab with every action."""

import numpy as np
import pandas as pd

from cts_core.workspace import store
from tests.ui.widgets import choose, find, plain, press

GLUCOSE = 18.016


def ward(rows=600, seed=0, **columns):
    """Simulated stays, with glucose in mmol/L. A column given as None is left out."""
    draw = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": np.arange(rows) + 1,
            "age": draw.integers(20, 90, rows),
            "glucose": draw.lognormal(np.log(6.8), 0.2, rows).round(1),
            "marker": draw.lognormal(1, 0.8, rows).round(2),
            "team": draw.choice(["red", "blue"], rows),
        }
    )
    table["risk"] = (1 / (1 + np.exp(4 - 0.045 * table["age"]))).round(4)
    table["mort"] = (draw.random(rows) < table["risk"]).astype(int)
    return table.assign(**columns).dropna(axis=1, how="all")


class CohortPage:
    def __init__(self, open_page):
        self.open_page, self.tab = open_page, "Codebook"
        self.open_panel = lambda: None  # For a test that works in an expander, which AppTest forgets too.
        self.reload()

    @property
    def stored(self):
        return store.cohorts()[0]

    def reload(self):
        self.app = self.open_page("1_Cohorts.py")
        if store.cohorts():
            self.open(self.tab)

    def open(self, tab):
        self.tab = tab
        self._hold_tab()
        assert not self.app.run().exception

    def add(self, table, **keys):
        self.upload("The stays", "march.csv", table)
        self.press("Confirm the columns")
        if keys:
            self.stored.update(cohort=self.stored.cohort.with_(**keys))
            self.reload()

    def export(self, table, name="april.csv"):
        self.open("Newer export")
        self.upload("Newer stays", name, table)
        self.press("Replace with a newer export")

    def upload(self, label, name, table):
        content = table if isinstance(table, bytes) else table.to_csv(index=False).encode()
        self.choose("file_uploader", label, (name, content, "text/csv"))

    def choose(self, kind, label, value):
        self._hold_tab()
        choose(self.app, kind, label, value)

    def press(self, label):
        self._hold_tab()
        press(self.app, label)

    def can(self, label):
        return any(plain(each.label).startswith(label) and not each.disabled for each in self.app.button)

    def value(self, kind, label):
        return find(self.app.get(kind), label).value

    def effects(self):
        """The table of the change, as what: (now, after)."""
        rows = self.app.table[-1].value.map(lambda cell: plain(cell).strip("*"))
        return {about: (now, after) for about, now, after in rows.itertuples(index=False)}

    def _hold_tab(self):
        self.open_panel()
        for each in store.cohorts():
            self.app.session_state[f"cohort tabs:{each.key}"] = self.tab
