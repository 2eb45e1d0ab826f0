from contextlib import ExitStack

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from cts_core.storage import APP_ROOT
from tests.browser import Visitor, chromium, serving


@pytest.fixture
def open_page():
    """Run a page as a deep link does: without app.py having run before it. Opening it again is a reload."""
    st.cache_resource.clear()
    st.cache_data.clear()

    def open_page(file, **address):
        app = AppTest.from_file(str(APP_ROOT / "app.py"), default_timeout=300)
        app = app if file == "app.py" else app.switch_page(f"pages/{file}")
        app.query_params = address
        app.run()
        assert not app.exception
        return app

    return open_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    with ExitStack() as stack:

        def visit(home, title="", theme="light", **server):
            user = Visitor(browser, stack.enter_context(serving(home, **server)), theme)
            stack.callback(user.page.close)
            user.open(title)
            return user

        yield visit
