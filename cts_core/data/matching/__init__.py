"""Matching one cohort's variables to the names, units and categories that a model or another cohort expects."""

from cts_core.data.matching.codes import as_values, in_words, is_number, recoding_answers, recodings, usual_spellings
from cts_core.data.matching.names import Expected, join_units, pair, quantity
from cts_core.data.matching.proposals import Proposal, align, expected, propose, standard, standardise
from cts_core.data.matching.summaries import around, categories, typical_values

__all__ = [
    "Expected",
    "Proposal",
    "align",
    "around",
    "as_values",
    "categories",
    "expected",
    "in_words",
    "is_number",
    "join_units",
    "pair",
    "propose",
    "quantity",
    "recoding_answers",
    "recodings",
    "standard",
    "standardise",
    "typical_values",
    "usual_spellings",
]
