"""Blood pressures written as 120/80."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

PRESSURE = r"(?i)^(?P<systolic>\d{1,3}) ?/ ?(?P<diastolic>\d{1,3})(?: ?\(\d{1,3}\))?(?: ?mm ?hg)?$"
_USUAL_SYSTOLIC = (40, 300)


def read_pressures(texts: pa.Array, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Each text's systolic and diastolic pressure, given how often it comes.

    Empty if they are other pairs, such as a visual acuity of 20/40, a score of 7/10 or a month of 03/21."""
    parts = pc.extract_regex(texts, PRESSURE)
    systolic, diastolic = (
        pc.struct_field(parts, name).cast(pa.float64()).to_numpy(zero_copy_only=False)
        for name in ("systolic", "diastolic")
    )
    usual = (systolic > diastolic) & (systolic >= _USUAL_SYSTOLIC[0]) & (systolic <= _USUAL_SYSTOLIC[1])
    if counts[usual].sum() < 0.8 * counts[~np.isnan(systolic)].sum():
        return {}
    return {"systolic": systolic, "diastolic": diastolic}
