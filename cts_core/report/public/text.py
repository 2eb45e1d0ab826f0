"""Stored messages and labels, without their counts and dates."""

import re

from cts_core.data.disclosure import HIDDEN
from cts_core.studies.study import Study

WITHHELD = "[withheld]"
_DATE = re.compile(r"\b\d{4}[-/.]\d\d?[-/.]\d\d?(?:[T ]\d\d:[\d:.]+)?|\b\d\d?[-/.]\d\d?[-/.]\d{4}\b")
# Quoted names, hours and a method's stated minimum are skipped: they count nobody.
_COUNT = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"|\b(?:at least|hours?|needs?|fewer than) [\d,.]+|[\d.]+[ -]hours?"""
    r"|(?P<count>(?<![\w.-])\d+(?:[,.]\d+)*%?(?![\w-]))"
)


def undated(text: str) -> str:
    return _DATE.sub("[date]", text)


def impersonal(study: Study, rule: str) -> str:
    """A rule that chooses rows, without its dates. One that compares an id with something is withheld whole."""
    ids = {name for cohort in study.cohorts() for name in (cohort.id, cohort.patient) if name}
    if any(re.search(rf"(?i)(?<!\w){re.escape(name)}`?\s*(?:[=!<>]|(?:not )?in\b|is\b)", rule) for name in ids):
        return WITHHELD
    return undated(rule)


def without_counts(message: str) -> str:
    """A stored message's counts cannot be told from its other numbers, so they are all hidden."""
    return _COUNT.sub(lambda found: HIDDEN if found["count"] else found[0], undated(message))
