"""A fitted model that can be saved, handed on and used as a source."""

from cts_core.models import translation  # noqa: F401  A model file may hold its views.
