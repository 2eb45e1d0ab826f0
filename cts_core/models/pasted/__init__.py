"""Reading a table of coefficients or a formula, as it was copied from a paper, a spreadsheet or a statistics program.

Text that is not understood to its last character becomes a question, and no equation is made while one is open."""

from cts_core.models.pasted.table import KINDS, Pasted, Question, read_pasted

__all__ = ["KINDS", "Pasted", "Question", "read_pasted"]
