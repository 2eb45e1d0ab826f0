import streamlit as st
from streamlit.testing.v1 import AppTest

from cts_core.ui.shared.choices import showing


def choosing():
    import streamlit as st

    from cts_core.ui.shared.choices import kept, sticky

    sticky(st.select_slider, "Share", [0.1, 0.5, 1.0], 1.0, "share")
    sticky(st.selectbox, "Hospital", ["A", "B"], "B", "hospital")
    sticky(st.multiselect, "Methods", ["auto", "da"], ["da", "gone"], "methods")
    kept(st.checkbox, "Hide counts", True, "hide")
    kept(st.number_input, "Seed", 7, "seed", step=1)


def test_a_browser_that_misses_the_first_redraw_still_shows_the_values():
    app = AppTest.from_function(choosing).run().run()
    assert not app.exception and not app.select_slider[0].proto.set_value
    widgets = [app.select_slider[0], app.selectbox[0], app.multiselect[0], app.checkbox[0], app.number_input[0]]
    assert [widget.proto.default for widget in widgets] == [[2], 1, [1], True, 7]


def test_a_value_that_comes_back_unchanged_is_not_taken_for_a_choice(monkeypatch):
    state, chosen = {}, []
    monkeypatch.setattr(st, "session_state", state)
    own, on_change = showing(
        lambda label, key, on_change, value: (key, on_change), ["Share"], 0.25, "share", chosen.append
    )
    for sent in (0.25, 0.5, 0.25):
        state[own] = sent
        on_change()
    assert chosen == [0.5, 0.25]
