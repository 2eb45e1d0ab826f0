"""Sites that record a column on another scale, or in other codes, than the rest.

Left unnoticed, that would look like a real difference between sites. The reference is the scale or coding of most
stays. A site must differ from it by enough to matter, and significantly, allowing for the number of sites and columns.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cts_core.checks.comparison import (
    NEW_PATIENTS,
    RARELY_TESTED,
    Conversions,
    Rescaling,
    are_years,
    exceeds_chance,
    possible_conversions,
    recoded,
    rescaling,
    round_conversion,
)
from cts_core.checks.profile import Profile
from cts_core.data.conversions import formula
from cts_core.data.matching import as_values, in_words, is_number, join_units, recodings
from cts_core.data.outcomes import spelling
from cts_core.data.periods import in_order
from cts_core.data.units import VariableUnit, known_units
from cts_core.dataset import Dataset
from cts_core.issues import Issue, Remedy, leave_out, trust
from cts_core.messages import Column, Domain, Listing, Message, Value
from cts_core.models.reference import stay_values
from cts_core.rounding import significant
from cts_core.studies.audit.site_outcomes import outcome_mismatches
from cts_core.wording import first_few

_MOST_CODES = 12
"""A column with more distinct values at a site is not compared as a set of codes."""
_FEWEST_VALUES = 3
"""With fewer distinct values at a site, the column describes the site itself, as its number of beds does."""
_ROUND = 1.08
"""A factor this close to a power of ten is taken for one."""

BySite = Mapping[str, np.ndarray]
"""Each site's values of one column, without blanks."""


def site_mismatches(target: Dataset) -> Iterator[Issue]:
    """A question for each of the target's inputs and outcomes that some of its sites record in another way."""
    if not target.cohort.site or len(set(target.sites)) < 2:
        return
    inputs = target.inputs
    rows = pd.Series(target.sites).groupby(target.sites).indices
    sites = {site: rows[site] for site in in_order(map(str, rows))}
    units = known_units(inputs)
    n_comparisons = len(sites) * len(inputs.variables)
    for name, values in _columns(target):
        is_known = pd.notna(values)
        by_site = {site: values[stays[is_known[stays]]] for site, stays in sites.items() if is_known[stays].any()}
        if len(by_site) < 2:
            continue
        column = _SiteColumn(target, name, by_site, n_comparisons)
        question = column.other_codes() if name in inputs.stays else None
        if question is None and inputs.is_numeric(name):
            question = column.other_scale(units.get(name), is_rare=is_known.mean() < 0.5)
        question = question or column.never_ticked()
        if question:
            yield question
    yield from outcome_mismatches(target, sites)


def _columns(target: Dataset) -> Iterator[tuple[str, np.ndarray]]:
    """Each input's value in each stay. A series counts by each stay's median.

    Values that were blanked as impossible are put back: at a small site in another unit, that is all of them."""
    inputs = target.inputs
    cohort = target.cohort
    stays = target.tables.stays
    blanked = [name for name in inputs.stays if target.tables.implausible.get(name) and name not in cohort.derived]
    as_read = stays
    if blanked:
        as_read = cohort.converted(join_units(cohort.read_with_doubts(), cohort.units)).stays.reindex(stays.index)
    for name in inputs.variables:
        if name in blanked and name in as_read and as_read[name].dtype.kind == "f":
            yield name, stays[name].fillna(as_read[name]).to_numpy()
        elif inputs.is_numeric(name):
            yield name, stay_values(inputs, name)
        elif name in inputs.stays and stays[name].dtype.kind != "M":
            yield name, stays[name].to_numpy(object)  # The inputs have lost their rare categories.


@dataclass(frozen=True)
class _SiteColumn:
    """One column, site by site."""

    target: Dataset
    name: str
    by_site: BySite
    n_comparisons: int

    def other_scale(self, known: VariableUnit | None, is_rare: bool) -> Issue | None:
        """The question about sites on another scale, if there are any.

        `known` is the column's variable and unit in the dictionary. A test `is_rare` if most stays lack it."""
        varying = {site: values for site, values in self.by_site.items() if len(np.unique(values)) >= _FEWEST_VALUES}
        if len(varying) < 2:
            return None
        conversions: Conversions = {}
        if known:
            usual_units = [known.unit] if known.unit else known.variable.units
            conversions = possible_conversions(known.variable, known.variable.all_units, usual_units)
        tolerance = RARELY_TESTED if is_rare else NEW_PATIENTS
        profiles = {site: Profile.of(values) for site, values in varying.items()}
        middle = profiles[_middle_site(varying)]
        suspects = [site for site in varying if rescaling(middle, profiles[site], tolerance, conversions)]
        usual_values = np.concatenate([values for site, values in varying.items() if site not in suspects])
        usual = Profile.of(usual_values)

        entries = {}
        for site in suspects:
            rescaled = rescaling(usual, profiles[site], tolerance, conversions)
            if rescaled and self._lies_apart(usual_values, varying[site]):
                entries[site] = _conversion(rescaled, usual, profiles[site], conversions, known)
        if not entries:
            return None
        cause = Message(
            "Is {name} in another unit at {sites}?",
            "Its median is {medians:.4g} there, and {usual:.4g} at the other sites.",
            name=Column(self.name),
            sites=_listed(entries),
            medians=Listing(Value(np.median(varying[site])) for site in entries),
            usual=Value(np.median(usual_values)),
        )
        steps = first_few([f"{site} {_conversion_in_words(entry)}" for site, entry in entries.items()], 3)
        advice = Message("If you know the exact factor, give it as {scale:key} under {convert:key}.")
        return self._question("site-scale", cause, {f"Convert: {steps}": entries}, advice)

    def other_codes(self) -> Issue | None:
        """The question about sites that use other codes, if there are any."""
        by_site = self.by_site
        if not all(map(_could_be_codes, by_site.values())):
            return None
        codes = {site: frozenset(pd.unique(values)) for site, values in by_site.items()}
        stays: Counter[frozenset] = Counter()
        for site, values in by_site.items():
            stays[codes[site]] += len(values)
        commonest = stays.most_common(1)[0][0]
        suspects = [site for site in by_site if len(codes[site]) > 1 and recoded(commonest, codes[site])]
        others = [site for site in by_site if site not in suspects]
        # If every site has its own values, as for wards, there is no usual coding.
        if not suspects or len(commonest) < 2 or (len(others) == 1 and len(by_site) > 3):
            return None
        usual = np.concatenate([by_site[site] for site in others if codes[site] & commonest])
        recoded_sites = {
            site: _distinct_texts(by_site[site]) for site in suspects if self._is_recoded(usual, by_site[site])
        }
        if not recoded_sites:
            return None
        levels = _distinct_texts(usual)
        cause = Message(
            "Is {name} coded differently at {sites}?",
            "It has {codes} there, and {usual} at the other sites.",
            name=Column(self.name),
            sites=_listed(recoded_sites),
            codes=Listing(map(Value, sorted(set().union(*recoded_sites.values())))),
            usual=Listing(map(Value, levels)),
        )
        answers = {}
        is_numeric = all(map(is_number, levels))
        # The first answer recodes every site in its likeliest way, and the second in the opposite way.
        for readings in zip(
            *(recodings(self.name, recoded_sites[site], self.name, levels) for site in recoded_sites), strict=False
        ):
            label = first_few(list(dict.fromkeys(map(in_words, readings))), 3)
            entries = [{"values": as_values(reading, is_numeric)} for reading in readings]
            answers[f"There, {label}"] = dict(zip(recoded_sites, entries, strict=True))
        advice = Message("Other meanings can be given as {values:key} under {convert:key}.")
        return self._question("site-codes", cause, answers, advice)

    def never_ticked(self) -> Issue | None:
        """The warning for a flag that is always 0 at some sites. They may not collect it, or have no such patients."""
        everyone = np.concatenate(list(self.by_site.values()))
        if everyone.dtype.kind != "f" or not np.isin(everyone, (0, 1)).all():
            return None
        lacking = {
            site: values
            for site, values in self.by_site.items()
            if not values.any() and exceeds_chance(everyone == 0, values == 0, 100 * self.n_comparisons)
        }
        if not lacking:
            return None
        template = "No patient at {sites} has {name}. If it was not collected there, their risks are misjudged."
        cause = Message(template, sites=Listing(map(Domain, lacking)), name=Column(self.name))
        return Issue("site-flag", cause, (self.name,), stops=False, assumed=True)

    def _lies_apart(self, usual: np.ndarray, values: np.ndarray) -> bool:
        """Whether more of a site's values lie beyond the point between the two medians than chance allows."""
        medians = np.median(values), np.median(usual)
        cut = np.sqrt(np.prod(medians)) if min(medians) > 0 else np.mean(medians)
        side = np.sign(medians[0] - medians[1])
        return exceeds_chance(side * (usual - cut) > 0, side * (values - cut) > 0, self.n_comparisons)

    def _is_recoded(self, usual: np.ndarray, values: np.ndarray) -> bool:
        """Whether a site has new codes, or lacks usual ones, more often than chance allows."""
        usual_codes = pd.unique(usual)
        codes = pd.unique(values)
        if not recoded(usual_codes, codes) or len(codes) > len(usual_codes):
            return False
        is_new = ~pd.Index(values).isin(usual_codes)
        if values.dtype.kind == "f" and are_years([*usual_codes, *codes]):
            return False
        if not all(map(is_number, _distinct_texts(values))):
            # A word keeps its meaning, so a few patients of a new category say nothing about the others.
            least_share = 0.25 if len(codes) == len(usual_codes) else 0.9
            if is_new.mean() < least_share:
                return False
        is_lacking = ~pd.Index(usual).isin(codes)
        has_new = exceeds_chance(np.zeros(len(usual), bool), is_new, self.n_comparisons)
        lacks_usual = exceeds_chance(np.zeros(len(values), bool), is_lacking, self.n_comparisons)
        return has_new or lacks_usual

    def _question(self, code: str, cause: Message, answers: Mapping[str, Any], advice: Message) -> Issue:
        """`answers` has, by its label, each answer's conversion for each site."""
        cohort = self.target.cohort
        key = next((name for name in cohort.convert if name.casefold() == self.name.casefold()), self.name)
        # A site that is converted already gets no remedy, since a second conversion would replace the first.
        done = cohort.convert[key].sites if key in cohort.convert else {}
        converts = [
            Remedy(label, {"convert": {key: {"sites": entries}}})
            for label, entries in answers.items()
            if not done.keys() & entries.keys()
        ]
        if {self.name, cohort.site} & cohort.derived.keys():
            converts = []
            advice = Message("Columns are converted before any is derived, so correct those that it is derived from.")
        remedies = (*converts, leave_out(self.name), trust(self.name, label="No, the patients there really differ"))
        return Issue(code, cause, (self.name,), remedies, advice)


def _could_be_codes(values: np.ndarray) -> bool:
    distinct = pd.unique(values)
    return len(distinct) <= _MOST_CODES and not (values.dtype.kind == "f" and (distinct % 1).any())


def _middle_site(by_site: BySite) -> str:
    """The median site, with sites ordered by their medians and weighted by their stays. Most stays are on its scale."""
    sites = sorted(by_site, key=lambda site: float(np.median(by_site[site])))
    stays = np.cumsum([len(by_site[site]) for site in sites])
    return sites[np.searchsorted(stays, stays[-1] / 2)]


def _conversion(
    rescaled: Rescaling, usual: Profile, now: Profile, conversions: Conversions, known: VariableUnit | None
) -> dict[str, Any]:
    """The keys that bring a site to the usual scale: two units, a round factor, or else one that its values suggest."""
    if rescaled.units and known and known.unit:
        return {"unit": rescaled.units[0][0], "to": known.unit}
    if rescaled.units:
        scale, offset = conversions[rescaled.units[0]]
    elif usual.quartiles and now.quartiles:
        ratio = significant(usual.quartiles[1] / now.quartiles[1], 3)
        scale, offset = round_conversion(now.quartiles[1], usual.quartiles[1], _ROUND) or (ratio, 0.0)
    else:
        assert usual.deciles and now.deciles
        scale = significant(np.ptp(usual.deciles) / (np.ptp(now.deciles) or 1) or 1, 3)
        offset = significant(np.mean(usual.deciles) - scale * np.mean(now.deciles), 3)
    return {"scale": float(scale)} | ({"offset": float(offset)} if offset else {})


def _conversion_in_words(entry: Mapping[str, Any]) -> str:
    if "unit" in entry:
        return f"from {entry['unit']} to {entry['to']}"
    return formula(entry["scale"], entry.get("offset", 0.0))


def _distinct_texts(values: np.ndarray) -> list[str]:
    return sorted(map(spelling, pd.unique(values).tolist()))


def _listed(sites: Mapping[str, object]) -> Listing:
    return Listing(map(Value, sites))
