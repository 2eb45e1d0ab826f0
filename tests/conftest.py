import os
from pathlib import Path

import pytest
from hypothesis import settings

from cts_core import Study, run
from cts_core.data.simulated import write_cohort
from cts_core.workspace import store
from tests.databases import postgresql, sqlite, warehouse  # noqa: F401
from tests.postgres import postgres  # noqa: F401

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    """Keep fixtures of wider scope out of the user's own workspace too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTS_HOME", str(tmp_path_factory.mktemp("home")))
        # Starting worker processes costs more than a test's fits; tests of parallel runs ask for them.
        patch.setenv("CTS_WORKERS", "1")
        yield


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty workspace, with a cold cache."""
    monkeypatch.setenv("CTS_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("CTS_DATA"):
        pytest.skip("CTS_DATA does not name the folder of open cohorts")
    return Path(os.environ["CTS_DATA"]).resolve()


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Pretraining, stacked fits and single fits, as small as will do."""
    return Study(
        methods=["da", "as-is", "linear"],
        cohort=write_cohort(tmp_path_factory.mktemp("cohort"), stays=600),
        target={"outcomes": "mortality"},
        source={"where": {"hospital": "A"}},
        protocol={"kind": "holdout", "fractions": [0.3, 0.6, 1.0], "repeats": 3},
        settings={"da": {"epochs": 4}},
    )


@pytest.fixture(scope="session")
def quick(study):
    """It needs no torch, so a process that runs it starts sooner."""
    return study.with_(methods=["linear"], source=None, settings={})


@pytest.fixture(scope="session")
def endless(study):
    """Its pretraining never ends."""
    return study.with_(methods=["da"], settings={"da": {"epochs": 10**9, "patience": 10**9}})


@pytest.fixture(scope="session")
def unbroken(study, tmp_path_factory):
    """The study's results with one worker and no fault."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTS_HOME", str(tmp_path_factory.mktemp("home")))
        return run(study, tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def stopping(home):
    """A workspace whose jobs end with the test."""
    yield home
    for stored in store.runs():
        stored.cancel()


def pytest_make_parametrize_id(val, argname):
    """Archives hold the time of their making, and test names must be the same in every process."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)
