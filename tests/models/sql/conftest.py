import pytest

from tests.models.sql.databases import Database


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def database(request):
    url = request.getfixturevalue("postgres") if request.param == "postgres" else ""
    return Database(request.param, url)
