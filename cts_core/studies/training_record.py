"""Writing the record of whom a run's models learnt from, by which a later study refuses to test them on those stays."""

import numpy as np

from cts_core.dataset import Dataset
from cts_core.memory_path import AnyPath
from cts_core.models.equation import Equation
from cts_core.models.lineage import FOLDER, INDEX, LINEAGES, Lineage, Signature
from cts_core.models.training_stays import table_of
from cts_core.storage import write_bytes, write_text
from cts_core.studies.design import Design
from cts_core.studies.schedule import Cell


class TrainingRecord:
    def __init__(self, design: Design, folder: AnyPath) -> None:
        self.design = design
        self.folder = folder / FOLDER
        self._lineages: list[Lineage] = []
        self._tables: dict[tuple[Dataset, bytes], str] = {}

    def add(self, cell: Cell, model_id: str, equation: Equation | None) -> None:
        """Record a final model, with its equation if it has one."""
        sources = self.design.borrows(cell.arm, cell.outcome)
        parents = [source.signature for source in sources if source.signature]
        signature = Signature(model=model_id)
        if equation:
            written = Signature.of_equation(equation)
            # A published equation that comes back unchanged has not learnt from these patients.
            if not any(written.matches(parent) for parent in parents):
                signature = written.with_(model=model_id)
        pools = self.design.pools(cell.arm, cell.outcome, cell.split)
        tables = [self._table(dataset, rows) for dataset, rows in pools.items()]
        self._lineages.append(Lineage(signature=signature, outcome=cell.outcome, tables=tables, parents=parents))

    def write(self) -> None:
        write_text(self.folder / INDEX, LINEAGES.dump_json(self._lineages).decode())

    def _table(self, dataset: Dataset, rows: np.ndarray) -> str:
        """The name of the file with these stays, which a run's models share."""
        key = dataset, rows.tobytes()
        if key not in self._tables:
            self._tables[key] = f"stays-{len(self._tables) + 1}.parquet"
            write_bytes(self.folder / self._tables[key], table_of(dataset.inputs, rows).to_parquet())
        return self._tables[key]
