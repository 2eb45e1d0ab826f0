import pytest

from cts_core import Study, run
from cts_core.data.simulated import write_cohort
from cts_core.studies import workspace


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Pretraining, stacked fits and single fits, as small as will do."""
    return Study(
        methods=["da", "as-is", "linear"],
        cohort=write_cohort(tmp_path_factory.mktemp("cohort"), stays=600),
        target={"outcomes": "mortality"},
        source={"where": {"hospital": "A"}},
        protocol={"fractions": [0.3, 0.6, 1.0], "repeats": 3},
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
    for stored in workspace.runs():
        stored.cancel()
