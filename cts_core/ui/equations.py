"""A study's regressions as equations, on the Compare page."""

from typing import Any

import streamlit as st

from cts_core.report import equations
from cts_core.studies.equations import equation_path
from cts_core.studies.results import Results
from cts_core.ui.choices import sticky
from cts_core.ui.widgets import file_name, show


def equations_panel(results: Results, outcome: str) -> None:
    """One of the final models that are regressions, with its file."""
    methods = equations.methods_with_equation(results, outcome)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        look: dict[str, Any] = {
            "format_func": results.label,
            "width": 400,
            "help": "Its final model, whatever the share above.",
        }
        method = sticky(st.selectbox, "Equation of", methods, methods[0], "equation", **look)
        if (path := equation_path(results.folder, outcome, method)).is_file():
            about = "Another hospital can borrow it on Train, as “An equation”, and gets the same predictions."
            look = {"help": about, "on_click": "ignore", "icon": ":material/download:"}
            st.download_button("Equation file", path.read_bytes, file_name(f"{outcome} {method}", ".toml"), **look)
    show(equations.equation(results, outcome, method))
