from cts_core.workspace import demo, jobs, store
from tests.ui.widgets import choose, press


def test_one_switch_on_train_tests_every_site(home, open_page, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: None)
    demo.cohort(300)
    page = open_page("2_Train.py")
    choose(page, "toggle", "Test each site in turn", True)
    choose(page, "checkbox", "I confirm", True)
    press(page, "Start training")
    study = store.runs()[0].study
    assert (study.protocol.kind, study.protocol.repeats_at(0.5), study.cohort.site) == ("by-site", 1, "hospital")
    assert study.methods == ["as-is", "recalibrated"] and study.source.other_sites and not study.target.where
    assert "hospital" not in study.cohort.variables
