import os
from pathlib import Path

import pytest
from hypothesis import settings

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


def pytest_make_parametrize_id(val, argname):
    """Archives hold the time of their making, and test names must be the same in every process."""
    return argname if isinstance(val, bytes) else None
