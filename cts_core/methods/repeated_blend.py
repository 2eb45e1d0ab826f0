"""The recommended method, where the stays are predicted all through."""

from cts_core.methods.boosting import Boosting


class RepeatedBlend(Boosting):
    @property
    def view(self):  # type: ignore[no-untyped-def]
        return self.for_repeated().view if self.features != "recent" else super().view
