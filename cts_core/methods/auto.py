"""The recommended method."""

from cts_core.methods.boosting import Boosting


class Auto(Boosting):
    name = "auto"
    label = "Recommended blend"
    role = "adapted"
