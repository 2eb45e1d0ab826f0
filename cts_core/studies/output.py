"""Writing a run's folder."""

import io
import json
import platform
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import ThreadpoolController

from cts_core import __version__
from cts_core.data.export import to_csv
from cts_core.data.simulated import ID_PREFIX
from cts_core.execution.code import library_versions
from cts_core.issues import Issue
from cts_core.memory_path import AnyPath
from cts_core.message_columns import message_cells, values_column
from cts_core.methods.source import gives_risks
from cts_core.models import relevance
from cts_core.models.model import Model
from cts_core.storage import write_bytes, write_text
from cts_core.studies.cards import Cards
from cts_core.studies.design import Arm, Design
from cts_core.studies.equations import Equations
from cts_core.studies.manifest import FILE, Manifest, MethodEntry, OutcomeEntry, SourceEntry
from cts_core.studies.points import FITS, KEYS, PREDICTIONS, TESTED, Point, Points
from cts_core.studies.readback import read_back
from cts_core.studies.recalibration import recalibrated_cells
from cts_core.studies.results import Results
from cts_core.studies.run_files import model_path
from cts_core.studies.schedule import Cell
from cts_core.studies.training_record import TrainingRecord

_UNSHOWN = {
    "codebook",
    "reference",
    "derived",
    "reading",
    "typical",
    "sketches",
    "counts_rounded",
    "fills_blank_scores",
}


class Output:
    """Publishes each point of a learning curve once all its fits are in."""

    def __init__(self, folder: AnyPath, design: Design, cells: list[Cell]) -> None:
        self.folder, self.design, self.cells = folder, design, cells
        self.cells_of: dict[Point, list[Cell]] = defaultdict(list)
        for cell in cells:
            if cell.split.purpose == "test":
                self.cells_of[Point(cell.outcome, cell.arm.name, cell.split.domain, cell.fraction)].append(cell)
        self.tested, self.manifest = self._tested(), _manifest(design)
        self.points = Points(self.manifest, design.study.protocol, self.tested, folder)
        stored = [name for name in self.tested if name not in ("outcome", "period", "patient", "fold")]
        self.per_stay = pa.Table.from_pandas(self.tested[stored], preserve_index=False)
        """What a prediction's row says about its stay."""
        self.published: dict[Point, tuple[pa.Table, pd.DataFrame, pd.DataFrame]] = {}
        self.unsaved: dict[tuple[str, str], Model] = {}
        """By outcome and method, the final models that no file can hold."""
        self._written, self._threads = 0, ThreadpoolController()

    def begin(self, findings: list[Issue], tables: dict[str, pd.DataFrame]) -> None:
        """Describe the run."""
        stays = self.design.target.tables.stays
        self._parquet("tested", self.tested)
        self._parquet(
            "subgroups",
            stays[stays.index.isin(self.tested["id"])]
            .reset_index(names="id", allow_duplicates=True)
            .pipe(lambda frame: frame.loc[:, ~frame.columns.duplicated()]),
        )
        self._tables(tables)
        manifest = self.manifest.model_copy(update={"findings": tuple(findings)})
        write_text(self.folder / FILE, manifest.model_dump_json(indent=1))

    def score(self) -> None:
        """Score the points whose fits have all come in."""
        for point, cells in self.cells_of.items():
            if point not in self.published and all(len(cell.results) == len(cell.rows) for cell in cells):
                rows = [self._row(cell, repeat) for cell in cells for repeat in range(len(cell.rows))]
                fits = pd.DataFrame(rows, columns=[*FITS, values_column("problem")])
                predictions = self._predictions(point)
                with self._threads.limit(limits=1):  # The workers have the other cores.
                    scores = self.points.scores(
                        predictions.select([*self.points.keys, "repeat", "prediction"]).to_pandas(), fits
                    )
                self.published[point] = predictions, fits, scores

    def write(self) -> None:
        """Bring the files up to date with the points that have been scored."""
        if len(self.published) == self._written:
            return
        in_order = [self.published[point] for point in self.cells_of if point in self.published]
        predictions, fits, scores = zip(*in_order, strict=True)
        self._parquet("fits", pd.concat(fits, ignore_index=True))
        content = io.BytesIO()
        pq.write_table(pa.concat_tables(predictions), content, use_dictionary=PREDICTIONS[:-1], store_schema=False)
        write_bytes(self.folder / "predictions.parquet", content.getvalue())
        write_text(self.folder / "scores.csv", to_csv(pd.concat([each for each in scores if len(each)] or scores[:1])))
        self._written = len(in_order)

    def finish(self, descriptions: dict[str, pd.DataFrame]) -> None:
        """Write what needs every fit: the scores, these further tables, relevance and the models."""
        self.score()
        self.write()
        self._tables(descriptions)
        largest = self.design.study.protocol.fractions[-1]
        explained = [
            (self._row(cell, repeat), cell.results[repeat].relevance)
            for cell in self.cells
            for repeat, fit in enumerate(cell.fits)
            if fit.explain and not cell.results[repeat].problem
            if cell.method.learns or (not repeat and cell.fraction == largest)
        ]
        tables = relevance.summarise(explained)
        write_text(self.folder / "relevance.csv", to_csv(tables.pop("relevance")))
        self._tables(tables)
        scores = {point: published[2] for point, published in self.published.items()}
        cards = Cards(self.design, scores | self._across_sites(), self.manifest.simulated)
        equations = Equations(self.design, self.folder)
        record = TrainingRecord(self.design, self.folder)
        final = {(cell.outcome, cell.arm.name): cell for cell in self.cells if cell.fits and cell.fits[0].keep}
        for cell in [*final.values(), *recalibrated_cells(self.design, Results(self.folder), final)]:
            fitted = cell.results[0].model
            if fitted and fitted.views() and gives_risks(fitted):  # A card must describe some variable.
                model = cards.model(cell, fitted)
                if not model.shareable:
                    self.unsaved[cell.outcome, cell.arm.name] = model
                    continue
                model.save(model_path(self.folder, cell.outcome, cell.arm.name))
                equation = equations.add(cell, fitted)
                record.add(cell, model.card.id, equation)
        record.write()
        self._tables(equations.tables())

    def _across_sites(self) -> dict[Point, pd.DataFrame]:
        """Write the pooled scores, if there are sites to pool. Returns those that describe a saved model."""
        if self.design.study.protocol.domain != "site":
            return {}
        write_text(self.folder / "across_sites.csv", to_csv(pooled := Results(self.folder).across_sites()))
        # A method that learns was scored with one site's patients, and its saved model has those of all sites.
        unchanged = pooled[pooled["method"].isin([arm.name for arm in self.design.arms if not arm.method.learns])]
        last = unchanged.drop_duplicates(["outcome", "method", "metric"], keep="last").groupby(["outcome", "method"])
        return {Point(str(outcome), str(method), "", 1.0): rows for (outcome, method), rows in last}

    def _tested(self) -> pd.DataFrame:
        target, frames = self.design.target, []
        for name, outcome in target.outcomes.items():
            for split in self.design.splits:
                stays = split.test[outcome.eligible[split.test]]
                where = {"outcome": name, "period": "", "site": target.sites[stays]}
                where[self.design.study.protocol.domain or "period"] = split.domain
                who = {"id": target.tables.stays.index[stays], "patient": target.tables.patients[stays]}
                frame = pd.DataFrame(where | who | {"fold": split.fold}).astype(dict.fromkeys(TESTED[:5], str))
                frames.append((frame, stays, target.predictions_of(stays, name), target.predicted[name]))
        by_stay = pd.concat([frame for frame, *_ in frames], ignore_index=True)
        truths = pd.concat([pd.DataFrame(each.take(rows).columns()) for *_, rows, each in frames], ignore_index=True)
        if target.tables.times is None:
            return by_stay.join(truths)
        counts = [
            np.bincount(target.tables.times.stay[rows], minlength=len(target.tables))[stays]
            for _, stays, rows, _ in frames
        ]
        # As categories, since each name now recurs for every hour of its stay.
        by_stay = by_stay.astype(dict.fromkeys(TESTED[:5], "category") | {"fold": np.int8})
        return by_stay.take(np.repeat(by_stay.index, np.concatenate(counts))).reset_index(drop=True).join(truths)

    def _row(self, cell: Cell, repeat: int) -> dict[str, Any]:
        target, rows, result = self.design.target, cell.rows[repeat], cell.results[repeat]
        point = Point(cell.outcome, cell.arm.name, cell.split.domain, cell.fraction)
        sizes = len(rows), len(pd.unique(target.patients[rows])), target.outcomes[cell.outcome].take(rows).events
        found = result.threshold, result.seconds, result.problem, json.dumps(result.facts)
        values = self.points.row(point, (repeat, cell.split.fold, *sizes, *found))
        return dict(zip(FITS, values, strict=True)) | message_cells("problem", result.problem)

    def _predictions(self, point: Point) -> pa.Table:
        """A repeat counts only if all its folds could be fitted."""
        cells, places = self.cells_of[point], self.points.rows.get((point.outcome, point.domain), np.empty(0, int))
        repeats = [each for each in range(len(cells[0].rows)) if not any(cell.results[each].problem for cell in cells)]
        values = np.concatenate([np.empty(0), *(cell.results[each].predictions for each in repeats for cell in cells)])
        stays, keys = (
            self.per_stay.take(np.tile(places, len(repeats))),
            dict(zip(KEYS, self.points.row(point, ()), strict=False)),
        )
        same = np.zeros(len(values), np.int32)
        columns = {name: pa.DictionaryArray.from_arrays(same, [keys[name]]) for name in KEYS[:3]}
        columns |= {"fraction": np.full(len(values), point.fraction), "prediction": values}
        columns["repeat"] = np.repeat(np.array(repeats, int), len(places))
        columns |= dict(zip(stays.column_names, stays.columns, strict=True))
        return pa.table({name: columns[name] for name in dict.fromkeys([*PREDICTIONS, *columns])})

    def _tables(self, tables: dict[str, pd.DataFrame]) -> None:
        for name, table in tables.items():
            self._parquet(f"tables/{name}", table)

    def _parquet(self, name: str, table: pd.DataFrame) -> None:
        write_bytes(self.folder / f"{name}.parquet", table.to_parquet())


def _manifest(design: Design) -> Manifest:
    target = design.target
    return Manifest(
        study=design.study.relocated(Path.absolute).as_written(),
        outcomes={
            name: OutcomeEntry(kind=each.kind, settings=each.settings(), weighting=tuple(each.weighting()))
            for name, each in target.predicted.items()
        },
        sources={
            name: SourceEntry(
                kind=source.settings.kind,
                same_patients=source.same_patients,
                card=source.card.model_dump(mode="json", exclude=_UNSHOWN) if source.card else None,
            )
            for name, source in design.sources.items()
        },
        methods={arm.name: _method_entry(design, arm) for arm in design.arms},
        series=bool(target.inputs.series),
        simulated=bool(target.tables.stays.index.str.startswith(ID_PREFIX).all()),
        data_digest=design.data_digest,
        versions={"cts": __version__, "python": platform.python_version(), **library_versions()},
        notes=design.notes,
        read_back=tuple(read_back(design)),
    )


def _method_entry(design: Design, arm: Arm) -> MethodEntry:
    method = arm.method
    origins = [each for outcome in design.target.outcomes for each in design.origins(arm, outcome).values()]
    fields, changed = type(method).model_fields, method.model_dump(mode="json", exclude_defaults=True)
    return MethodEntry(
        label=arm.label,
        role=method.role if design.sources or method.pretrained else "local",
        about=method.about,
        settings=method.model_dump(mode="json"),
        changed={key: (fields[key].description or key, value) for key, value in changed.items()},
        sources=tuple(name for name, source in design.sources.items() if any(source is used for _, used in origins)),
        unlabelled=any(origin.on == "pool" for origin, _ in origins),
    )
