import pytest

from cts_core.storage import APP_ROOT
from cts_core.ui.controls import CONTROLS, naming_controls


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("Match them under [source.cohort.match].", "Match them under “Match two columns yourself”."),
        ("Set `window_hours`.", "Set “Prediction time” (on the Cohorts page)."),
        ("Name it under [settings.timenet].", "Name it under “Change a method's own settings”."),
        ("Check `where` under [target].", "Check the choice of patients under “Your patients”."),
        ("'Na [mmol/L]' and 'size [cm]' differ.", "'Na [mmol/L]' and 'size [cm]' differ."),
    ],
)
def test_keys_become_controls_and_the_users_names_stay(message, reworded):
    assert naming_controls(message, "Train") == reworded


def test_every_control_that_a_message_can_name_is_on_a_page():
    pages = "".join(path.read_text("utf-8") for path in APP_ROOT.glob("cts_core/ui/*.py") if path.stem != "controls")
    assert [label for label, _ in CONTROLS.values() if f'"{label}' not in pages] == []
