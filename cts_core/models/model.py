"""A model that can be saved, handed on, and asked about new patients."""

from datetime import date
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cts_core import __version__
from cts_core.data.cohort import Cohort
from cts_core.errors import InputError, as_path, unknown
from cts_core.methods.base import Fitted
from cts_core.models import archive
from cts_core.models.card import Card
from cts_core.models.intake import new_patients
from cts_core.models.predictor import Predictor
from cts_core.models.scoring import Predictions, score
from cts_core.storage import ASSETS

_ID_LENGTH = 12


def built_in() -> dict[str, Path]:
    """The file of each built-in model, by name."""
    return {path.stem: path for path in sorted(ASSETS.glob("models/*.cts"))}


class Model(Predictor):
    """A fitted predictor with its card, which says what it predicts and which patients it can vouch for."""

    @classmethod
    def new(cls, fitted: Fitted, **fields: Any) -> Self:
        """A model that has just been trained, with a card of these fields, its id, the date and the CTS version."""
        stamp = {"id": fitted.digest()[:_ID_LENGTH], "created": date.today().isoformat(), "cts_version": __version__}
        return cls(fitted, Card(**fields, **stamp))

    @classmethod
    def load(cls, name: str | Path) -> Self:
        """Open a model file, or a built-in model by its name. A damaged file raises `InputError`."""
        path = as_path(name, "The model")
        path = built_in().get(str(name), path)
        if not path.is_file():
            if path.suffix:
                raise InputError(f"There is no model file {path}. Check the path.")
            raise unknown("built-in model", str(name), built_in(), "CTS")
        try:
            card, fitted = archive.read(path)
            if not isinstance(fitted, Fitted) or not fitted.views():
                raise TypeError("The file holds no predictor.")
            return cls(fitted, Card.model_validate(card | {"id": card.get("id") or fitted.digest()[:_ID_LENGTH]}))
        except (InputError, PermissionError):
            raise
        except Exception as error:  # The file comes from elsewhere, so anything at all can be wrong with it.
            raise InputError(f"{path.name} is damaged, or is not a CTS model file. Ask for a new copy.") from error

    def save(self, path: str | Path) -> None:
        """Write the model file, in the current format."""
        archive.write(as_path(path, "The model file"), self.card.model_dump(mode="json"), self.fitted)

    def predict(self, stays: str | Path | Cohort, events: str | Path | None = None, **keys: Any) -> pd.DataFrame:
        """Score the patients in a file.

        Args:
            stays: The file with a row per stay, or a `Cohort`.
            events: The file of their measurements over time, if any.
            keys: Any keys of `[cohort]` that the files need, such as `units`, `match` and `trusted`.

        Returns:
            A row per stay: its `id`, and either its `prediction` or the `problem` that stands in the way of one.

        Raises:
            InputError: The files cannot be read, or do not fit the model. The message says how to map them.
        """
        return self.score(stays, events, **keys).table

    def score(self, stays: str | Path | Cohort, events: str | Path | None = None, **keys: Any) -> Predictions:
        """As `predict`, but the result also says how the files were read and what drives each prediction."""
        tables, cohort = new_patients(self.card, stays, events, keys)
        times_stated = "time_unit" in keys or bool(cohort.admitted) or cohort.has_layout()
        return score(self, tables, cohort, times_stated)
