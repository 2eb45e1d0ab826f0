"""Estimators for censored follow-up with competing events, each computed for many resamples at once."""

import numpy as np
from scipy import sparse

from cts_core.data.follow_up import CENSORED, COMPETING, EVENT
from cts_core.stats.bootstrap import accumulate, tally

FOLLOWED, FOLLOWED_SHARE = 10, 0.02
"""Censoring is estimated within a group if this many patients, and this share of those without an event, are
followed to the horizon."""


class Censoring:
    """Inverse probability of censoring weights, from a reverse Kaplan-Meier estimate within each group.

    `censored` marks those lost before the horizon, and `time` is cut at it. Under these weights the share with the
    event equals the Aalen-Johansen estimate. An event comes before a censoring at the same time.
    """

    def __init__(self, time: np.ndarray, censored: np.ndarray, group: np.ndarray) -> None:
        # A row's slot is the number of its group's censoring times at which it was at risk of censoring.
        self._slot, self._groups, self._censored, slots = np.empty(len(time), int), [], censored, 0
        for rows in (np.flatnonzero(group == each) for each in np.unique(group)):
            times = np.unique(time[rows][censored[rows]])
            self._slot[rows] = slots + np.searchsorted(times, time[rows]) + censored[rows]
            self._groups.append(slice(slots, slots := slots + len(times) + 1))
        self._leaving = tally(self._slot, slots)
        self._lost = tally(np.where(censored, self._slot, slots), slots)

    def uncensored(self, weights: np.ndarray) -> np.ndarray:
        """(rows, resamples): the probability of still being followed just before each row's time."""
        leaving, lost = self._leaving(weights), self._lost(weights)
        for group in self._groups:
            at_risk = accumulate(leaving[group][::-1].copy())[::-1]
            np.cumprod(1 - lost[group] / np.maximum(at_risk, 1e-9), axis=0, out=lost[group])
        return lost[self._slot]

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """Each resample's weights, with those of its censored rows passed on to the rows that were followed longer."""
        probability = self.uncensored(weights)
        probability[self._censored] = np.inf
        return np.divide(weights, np.maximum(probability, 1e-9, out=probability), out=probability)


def censoring_groups(stratum: np.ndarray, followed: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """The strata, with those in which too few are `followed` to the horizon merged.

    They join the strata with the next shortest follow-up, as recent years join the year before them."""
    stratum = np.unique(stratum, return_inverse=True)[1]
    reached, lost = np.bincount(stratum, followed), np.bincount(stratum, censored)

    def enough(reached: np.ndarray, lost: np.ndarray) -> np.ndarray:
        return (lost == 0) | (reached >= np.maximum(FOLLOWED, FOLLOWED_SHARE * (reached + lost)))

    thin = ~enough(reached, lost)
    if not thin.any():
        return stratum
    order = np.lexsort((reached / np.maximum(reached + lost, 1), ~thin))
    settled = enough(np.cumsum(reached[order]), np.cumsum(lost[order])) & (np.arange(1, len(order) + 1) >= thin.sum())
    merged = order[: settled.argmax() + 1] if settled.any() else order
    return np.where(np.isin(stratum, merged), -1, stratum)


class RiskSets:
    """Who is at risk at each distinct time of an event, as in Breslow's form of the partial likelihood."""

    def __init__(self, time: np.ndarray, event: np.ndarray) -> None:
        self.times = np.unique(time[event])
        self.reached = np.searchsorted(self.times, time, "right")
        """For each row, the number of those times at which it is at risk."""
        rows = np.arange(len(time))
        self._leaving = sparse.csr_array((np.ones(len(time)), (self.reached, rows)), (len(self.times) + 1, len(time)))

    def at(self, values: np.ndarray) -> np.ndarray:
        """(times, ...): the sums of the `values` of the rows whose last time at risk this is."""
        return (self._leaving @ values)[1:]

    def at_risk(self, values: np.ndarray) -> np.ndarray:
        """(times, ...): the sums of the `values` of the rows at risk."""
        return np.cumsum(self.at(values)[::-1], axis=0)[::-1]

    def before(self, values: np.ndarray) -> np.ndarray:
        """(times, ...): the sums of the `values` of the rows that are no longer at risk."""
        return np.cumsum(self._leaving @ values, axis=0)[:-1]

    def accrued(self, increments: np.ndarray) -> np.ndarray:
        """(rows, ...): the sums of `increments`, (times, ...), over the times at which each row is at risk."""
        return np.cumsum(np.insert(increments, 0, 0, axis=0), axis=0)[self.reached]


def hazard_slope(time: np.ndarray, status: np.ndarray, risk: np.ndarray) -> tuple[float, np.ndarray]:
    """The calibration slope of Cox's model on the risk's complementary log-log, and each row's influence on it.

    With competing events it is Fine and Gray's: those rows stay at risk, weighted by their chance of being followed.
    """
    x = np.log(-np.log1p(-np.clip(risk, 1e-9, 1 - 1e-9)))
    event, spread, nothing = status == EVENT, x.std(), (np.nan, np.zeros(len(x)))
    if not event.any() or spread < 1e-9:
        return nothing
    x, sets = (x - x.mean()) / spread, RiskSets(time, event)
    followed = Censoring(time, status == CENSORED, np.zeros(len(x))).uncensored(np.ones((len(x), 1)))[:, 0]
    events = sets.at(event * 1.0)
    followed_at, staying = sets.at(event * followed) / events, (status == COMPETING) / np.maximum(followed, 1e-9)
    powers, slope = np.column_stack([np.ones(len(x)), x, x**2]), 0.0
    for _ in range(50):
        terms = np.exp(slope * x)[:, None] * powers
        total, first, second = (sets.at_risk(terms) + followed_at[:, None] * sets.before(staying[:, None] * terms)).T
        mean = first / total
        information = events @ (second / total - mean**2)
        if not information > 1e-6:
            break
        step = (x[event].sum() - events @ mean) / information
        if abs(step) < 1e-5:
            hazard = np.column_stack([events, events * mean]) / total[:, None]
            later = followed_at[:, None] * hazard
            exposure = sets.accrued(hazard) + staying[:, None] * (later.sum(0) - sets.accrued(later))
            residual = event * (x - mean[sets.reached - 1]) - terms[:, 0] * (x * exposure[:, 0] - exposure[:, 1])
            return slope / spread, residual / information / spread
        slope += float(np.clip(step, -0.5, 0.5))
    return nothing


def concordance(time: np.ndarray, status: np.ndarray, risk: np.ndarray) -> tuple[float, np.ndarray]:
    """Harrell's C, and each row's influence on it. A resample's C is this one plus its rows' influences.

    An event is compared with everyone followed for longer, and with everyone who has a competing event (Wolbers).
    Pairs are counted bit by bit of the rows' ranks in time, which takes n log n steps.
    """
    event = status == EVENT
    times = np.unique(time[event])
    rank = np.where(status == COMPETING, 2 * len(times), 2 * np.searchsorted(times, time, "right") - event)
    events, rows = np.bincount(rank, event), np.bincount(rank)
    pairs = event * (len(rank) - np.cumsum(rows))[rank] + (np.cumsum(events) - events)[rank]
    if not pairs.any():
        return np.nan, np.zeros(len(rank))
    order, concordant = np.argsort(risk, kind="stable"), np.zeros(len(rank))
    for bit in reversed(range(int(rank.max()).bit_length())):
        # `order` is by block, then by risk. Within a block, the rows with this bit come later in time than the others.
        block, later = rank[order] >> (bit + 1), (rank[order] >> bit) & 1 == 1
        earlier = ~later & event[order]
        tie = np.cumsum(np.r_[False, (np.diff(block) != 0) | (np.diff(risk[order]) != 0)])
        below, above = _lower_in_block(later, tie, block), _lower_in_block(earlier, tie, block)
        concordant[order] += earlier * below + later * (np.bincount(block, earlier)[block] - above)
        order = order[np.argsort((2 * block + later).astype(np.min_scalar_type(rank.max())), kind="stable")]
    index = concordant.sum() / pairs.sum()
    return float(index), 2 * (concordant - index * pairs) / pairs.sum()


def _lower_in_block(counted: np.ndarray, tie: np.ndarray, block: np.ndarray) -> np.ndarray:
    """For each row, the counted rows of its block that have a lower risk, with ties as halves."""
    in_tie, in_block = np.bincount(tie, counted), np.bincount(block, counted)
    return (np.cumsum(in_tie) - in_tie / 2)[tie] - (np.cumsum(in_block) - in_block)[block]
