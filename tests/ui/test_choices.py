from streamlit.testing.v1 import AppTest


def choosing():
    import streamlit as st

    from cts_core.ui.choices import kept, sticky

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
