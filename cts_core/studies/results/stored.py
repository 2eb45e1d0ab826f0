"""Reading the files in a run's folder."""

import io
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import pandas as pd
from pydantic import ValidationError

from cts_core.errors import InputError, as_path, unknown
from cts_core.outcomes import OUTCOMES, Outcome
from cts_core.stats.metrics import Metric
from cts_core.studies.folder import STATUS, RunFolder
from cts_core.studies.manifest import FILE, Manifest, Role
from cts_core.studies.points import FITS, PREDICTIONS, SCORES, TESTED
from cts_core.studies.status import Status, damaged
from cts_core.studies.study import Study, Target

F = TypeVar("F", bound=Callable[..., Any])

_COLUMNS = {"predictions": PREDICTIONS, "tested": TESTED, "subgroups": ["id"], "fits": FITS}


def remembered(method: F) -> F:
    """Like `functools.cache`, but the answers go when the object does: they derive from patient data."""

    @wraps(method)
    def recall(self: Any, *arguments: Any, **options: Any) -> Any:
        memory, key = vars(self).setdefault("_memory", {}), (method, arguments, *options.items())
        if key not in memory:
            memory[key] = method(self, *arguments, **options)
        return memory[key]

    return cast(F, recall)


class StoredTables:
    """The manifest and the tables of a run, as it stored them. Each file is read once, when first needed."""

    def __init__(self, folder: str | Path, threshold: float | dict[str, float] | None = None) -> None:
        self.folder = as_path(folder, "The folder of results")
        self._files = RunFolder(self.folder)
        self._files.settle()
        self.manifest = Manifest.read(self.folder)
        if threshold is not None:
            target = Target.parse(self.manifest.study["target"]).with_(threshold=threshold).as_written()
            self.manifest = self.manifest.model_copy(update={"study": self.manifest.study | {"target": target}})
        if self._files.identity().get("data", self.manifest.data_digest) != self.manifest.data_digest:
            raise self._mismatch()
        self.outcomes, self.methods = list(self.manifest.outcomes), list(self.manifest.methods)
        self.preset: str | None = self.manifest.study.get("preset")
        self.simulated = self.manifest.simulated
        self.borrows = bool(self.manifest.sources) or any(self.role(method) != "local" for method in self.methods)

    @cached_property
    def study(self) -> Study:
        """The study as it was run, with the protocol that was chosen for it."""
        try:
            return Study.recorded(self.manifest.study)
        except ValidationError:
            raise InputError(f"The study in {self.folder / FILE} is damaged. Run the study again.") from None

    @property
    def status(self) -> dict[str, Any]:
        """The run's progress as it is now, with the keys state, step, done, total, seconds_left and message.

        Finished results stay finished while a run that will replace them is under way.
        """
        return asdict(Status.read(self.folder / STATUS))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The rows of scores.csv: every metric of every method at every fraction, with its interval."""
        return self._csv("scores", SCORES, text=["outcome", "method", "period", "site", "metric"])

    @cached_property
    def relevance(self) -> pd.DataFrame:
        """How much each method relies on each variable, from 0 to 1."""
        names = ["outcome", "method", "variable"]
        return self._csv("relevance", [*names, "relevance"], text=names)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each tested stay, method, fraction and repeat, with its `truth` and `prediction`."""
        return self._parquet("predictions")

    @cached_property
    def fits(self) -> pd.DataFrame:
        """A row for each fit: what it learnt from, how long it took, and its `problem` if it could not be made."""
        fits = self._parquet("fits")
        known = fits["method"].isin(self.methods)  # The run may have been extended since it was opened.
        if len(fits) and not (known.any() and fits["outcome"].isin(self.outcomes).all()):
            raise self._mismatch()
        return fits if known.all() else fits[known].reset_index(drop=True)

    @cached_property
    def tested(self) -> pd.DataFrame:
        """A row for each outcome and tested stay."""
        return self._parquet("tested")

    @remembered
    def table(self, name: str) -> pd.DataFrame:
        """A table that the run stored, such as "flow"; empty if it has none of that name."""
        return self._parquet(f"tables/{name}")

    def label(self, method: str) -> str:
        """The method's name as a clinician sees it."""
        return self.manifest.methods[method].label

    def role(self, method: str) -> Role:
        """Which of the user's options the method stands for: local, borrowed, recalibrated or adapted."""
        return self.manifest.methods[method].role

    def kind(self, outcome: str) -> type[Outcome]:
        """The outcome's kind, which knows its metrics and its wording."""
        if outcome not in self.outcomes:
            raise unknown("outcome", outcome, self.outcomes, "this run")
        return OUTCOMES[self.manifest.outcomes[outcome].kind]

    def metrics(self, outcome: str) -> dict[str, Metric]:
        """The outcome's metrics by name, with the main one first."""
        return self.kind(outcome).metrics

    def metric(self, outcome: str, metric: str | None = None) -> str:
        """The metric, checked; by default the outcome's main one."""
        known = self.metrics(outcome)
        if metric and metric not in known:
            raise unknown("metric", metric, known, f"the results for '{outcome}'")
        return metric or next(iter(known))

    def about(self, outcome: str, metric: str | None = None) -> Metric:
        """A metric's label, meaning and direction; by default those of the outcome's main one."""
        return self.metrics(outcome)[self.metric(outcome, metric)]

    def _parquet(self, name: str, **options: Any) -> pd.DataFrame:
        columns = options.get("columns", _COLUMNS.get(name, []))
        return self._table(f"{name}.parquet", columns, lambda path: pd.read_parquet(path, **options))

    def _csv(self, name: str, columns: list[str], text: list[str]) -> pd.DataFrame:
        def read(path: Path) -> pd.DataFrame:
            if not (content := path.read_bytes()).endswith(b"\n"):
                raise ValueError("Cut short.")
            blanks = {column: [""] for column in columns if column not in text}
            kinds = dict.fromkeys(text, str)
            return pd.read_csv(io.BytesIO(content), dtype=kinds, keep_default_na=False, na_values=blanks)

        table = self._table(f"{name}.csv", columns, read)
        # The apostrophe that stops a spreadsheet from running a name is no part of the name.
        return table.assign(
            **{column: table[column].str.replace(r"^'(\s*[=+@-])", r"\1", regex=True) for column in text}
        )

    def _table(self, name: str, columns: list[str], read: Callable[[Path], pd.DataFrame]) -> pd.DataFrame:
        """Empty if the run has not written it."""
        table = self._files.table(name, read)
        if table is None:
            return pd.DataFrame(columns=columns)
        if not set(columns) <= set(table):
            raise damaged(self.folder / name)
        return table

    def _mismatch(self) -> InputError:
        return InputError(
            f"{self.folder / FILE} and the tables beside it are not from the same run. "
            "If the results have just been replaced, open them again; otherwise run the study again."
        )
