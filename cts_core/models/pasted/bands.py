"""Cut-offs and bands, such as "Age 50-69", as conditions that neither overlap nor leave a gap."""

from decimal import Decimal
from typing import NamedTuple


class Band(NamedTuple):
    variable: str
    """An expression."""
    low: Decimal | None = None
    high: Decimal | None = None
    from_low: bool = True
    """Whether `low` itself is in the band."""
    to_high: bool = True

    @property
    def expression(self) -> str:
        upper = f"{self.variable} {'<=' if self.to_high else '<'} {self.high}"
        if self.low is None:
            return upper
        if self.high is None:
            return f"{self.variable} {'>=' if self.from_low else '>'} {self.low}"
        return f"{self.low} {'<=' if self.from_low else '<'} {upper}"

    def among(self, bands: list["Band"]) -> "Band | None":
        """The band as its neighbours define it; None if they leave open where some value belongs.

        Beside 70-79, the band 60-69 holds a patient of 69.5. Beside "4 or more", the band 2-4 does not hold a 4."""
        others = [band for band in bands if band.variable == self.variable and band != self]
        if any(self._overlaps(other) for other in others):
            return None
        if self.low is None or self.high is None:
            return self
        starts_closed = any(band.high is None and band.from_low for band in others)
        ends_closed = any(band.low is None and band.to_high for band in others)
        band = self
        for other in others:
            meets_above = other.low == self.high and other.from_low and self.to_high
            meets_below = other.high == self.low and other.to_high and self.from_low
            is_closed = None not in (other.low, other.high)
            if is_closed and (meets_above or meets_below) and starts_closed == ends_closed:
                return None
            if meets_above and (not is_closed or starts_closed):
                band = band._replace(to_high=False)
            if meets_below and (not is_closed or ends_closed):
                band = band._replace(from_low=False)
            if self.to_high and other.low == self.high + _step(self.high):
                if not other.from_low:
                    return None
                band = band._replace(high=other.low, to_high=False)
            if self.from_low and other.low is None and other.to_high and other.high == self.low - _step(self.low):
                band = band._replace(low=other.high, from_low=False)
        return band

    def _overlaps(self, other: "Band") -> bool:
        lows = [band.low for band in (self, other) if band.low is not None]
        highs = [band.high for band in (self, other) if band.high is not None]
        return not (lows and highs) or max(lows) < min(highs)


def _step(number: Decimal) -> Decimal:
    return Decimal(1).scaleb(int(number.as_tuple().exponent))
