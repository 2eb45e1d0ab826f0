"""Comparing the target's columns with those that a source model was trained on."""

from collections.abc import Iterator

import numpy as np

from cts_core.checks.comparison import ANY_COHORTS, RARELY_TESTED, UNKNOWN_UNIT, rescaling
from cts_core.checks.profile import Profile
from cts_core.data.conversions import formula
from cts_core.data.matching import categories, propose, recoding_answers
from cts_core.data.recoding import Match, apply_matches
from cts_core.data.tables import Tables
from cts_core.dataset import Dataset
from cts_core.issues import Issue, Remedy, leave_out, trust
from cts_core.messages import Column, Listing, Message, Value
from cts_core.models.card import Card
from cts_core.models.reference import stay_values
from cts_core.models.scales import fitting_factor, is_recoded, is_rescaled, known_codes
from cts_core.sources.model import ModelFile
from cts_core.studies.design import Design

_SAMPLE = 2000


def model_mismatches(design: Design) -> Iterator[Issue]:
    """A question for each column that a source model would read on another scale or in other codes, or not at all."""
    for source in design.sources.values():
        if isinstance(source.settings, ModelFile) and source.card:
            yield from _compare_with_card(source.card, design.target)


def _compare_with_card(card: Card, target: Dataset) -> Iterator[Issue]:
    matched_by_user = {name.casefold(): name for name in target.cohort.match}
    inputs = target.inputs.sample(_SAMPLE)
    proposal = propose(target.inputs, card.codebook.expected(), target.cohort.match)
    for name, to in proposal.uncoded.items():
        without = trust(name, label="The source model does without it")
        yield _what_codes_mean(card, name, categories(inputs, name), to, without)
    for name, match in proposal.matches.items():
        as_read = apply_matches(inputs, {name: match})
        if match.to not in as_read.variables:
            continue
        key = matched_by_user.get(name.casefold(), name)
        if is_recoded(card, as_read, match.to) or _shares_no_code(card, as_read, match.to):
            as_they_are = trust(name, label="They mean what the model's do")
            yield _what_codes_mean(card, key, categories(inputs, name), match.to, leave_out(name), as_they_are)
        elif as_read.is_numeric(match.to) and not match.values:
            yield from _other_scale(card, key, match, as_read, by_hand=name.casefold() in matched_by_user)


def _shares_no_code(card: Card, as_read: Tables, name: str) -> bool:
    """Whether a two-valued column has neither of the model's two codes. Longer lists, as of wards, may well differ."""
    known = known_codes(card, name)
    if len(known) != 2 or name not in as_read.stays:
        return False
    codes = categories(as_read, name)
    return len(codes) == 2 and not set(codes) & set(known)


def _what_codes_mean(card: Card, name: str, codes: list[str], to: str, *otherwise: Remedy) -> Issue:
    known = known_codes(card, to)
    cause = Message(
        "{name} is coded {codes} here, and the source model knows {to} as {known}. What do the codes mean?",
        name=Column(name),
        to=Column(to),
        codes=Listing(map(Value, codes)),
        known=Listing(map(Value, known)),
    )
    answers = recoding_answers(name, codes, to, known, numeric=card.codebook.columns[to].categories is None)
    advice = Message("Other meanings can be given as {values:key} under {match:key}.")
    return Issue("model-codes", cause, (name,), (*answers, *otherwise), advice)


def _other_scale(card: Card, name: str, match: Match, as_read: Tables, by_hand: bool) -> Iterator[Issue]:
    """Stop if the column seems to be in another unit. The limit is stricter for one that was matched `by_hand`."""
    entry = card.codebook.columns[match.to]
    profile = card.reference.profiles[match.to]
    values = stay_values(as_read, match.to)
    now = Profile.of(values)
    if not (profile.quartiles and now.quartiles):
        return
    if by_hand:
        is_suspect = is_rescaled(card, match.to, now) or (not entry.unit and rescaling(profile, now, UNKNOWN_UNIT))
    else:
        # Hospitals differ widely, and a match with a `unit` was made from two units that the dictionary knows.
        low, high = profile.limits or (0, np.inf)
        tolerance = RARELY_TESTED if card.typical.get(match.to) is None else ANY_COHORTS
        is_suspect = not match.unit and (not low <= now.quartiles[1] <= high or rescaling(profile, now, tolerance))
    if not is_suspect:
        return
    cause = Message(
        "Is {name} in another unit than the source model's {to}?",
        "The model would read a median of {median:.4g}, and had {usual:.4g}{unit} in training.",
        name=Column(name),
        to=Column(match.to),
        median=Value(now.quartiles[1]),
        usual=Value(profile.quartiles[1]),
        unit=f" {entry.unit}" if entry.unit else "",
    )
    remedies = [leave_out(name), trust(name, label="No, the patients really differ")]
    conversion = fitting_factor(values[np.isfinite(values) & (values > 0)], entry, profile.quartiles[1])
    if conversion:
        keys = {"match": {name: match.followed_by(*conversion)}}
        remedies.insert(0, Remedy(f"Convert it: {formula(*conversion)}", keys))
    advice = Message("Another factor can be given as {scale:key} under {match:key}.")
    yield Issue("model-scale", cause, (name,), tuple(remedies), advice)
