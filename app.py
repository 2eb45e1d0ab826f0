"""The dashboard. `streamlit run app.py` imports this file to start the server, then runs it as the home page."""

import streamlit as st

from cts_core.ui import server
from cts_core.ui.home.page import home_page

if __name__ == "__main__":
    home_page()
else:
    app = st.App(__file__, lifespan=server.lifespan, middleware=server.guards(), on_script_error=server.explain)
