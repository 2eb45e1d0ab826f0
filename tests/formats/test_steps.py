"""What single steps do, where the stored workspaces do not show it."""

import json
import zipfile
from pathlib import Path

import pytest

from cts_core.migrations import FORMAT, entries, model_files, runs


@pytest.mark.parametrize("kind", [runs, model_files, entries])
def test_there_is_a_step_from_every_released_format(kind):
    assert list(kind._STEPS) == list(range(1, FORMAT))


@pytest.mark.parametrize(
    ("stored_format", "protocol", "expected"),
    [(1, {}, {"repeats": 10}), (1, {"repeats": 2}, {"repeats": 2}), (2, {}, {})],
)
def test_a_run_of_format_1_that_named_no_repeats_had_ten(stored_format, protocol, expected):
    with zipfile.ZipFile(Path(__file__).parent / f"format-{stored_format}.zip") as workspace:
        values = json.loads(workspace.read(min(name for name in workspace.namelist() if name.endswith("/run.json"))))
    values["study"]["protocol"] = protocol
    assert runs.manifest(values)["study"]["protocol"] == expected
