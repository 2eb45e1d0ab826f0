"""The codebook: what each column of a cohort is, and the open points that the user has to settle.

`describe` gives the codebook of a loaded cohort, and `open_points` whatever in it is doubtful and could change a
study's answer. Each is an `Issue`, whose remedies are ordinary `[cohort]` keys, so a settled point is never
asked again."""

from cts_core.data.codebook.entries import Codebook, Entry, describe, listing
from cts_core.data.codebook.renewal import changes, renewed
from cts_core.data.codebook.review import open_points

__all__ = ["Codebook", "Entry", "changes", "describe", "listing", "open_points", "renewed"]
