"""Reading a cohort through the cache."""

import hashlib

import pyarrow as pa

from cts_core.data.cohort import Cohort
from cts_core.data.tables import Tables
from cts_core.execution import memory
from cts_core.execution.cache import open_cache
from cts_core.parts import digest


def load(cohort: Cohort) -> Tables:
    """The cohort's tables, read once for any given file content and settings.

    Unlike `Cohort.load`, it asks nothing about the predictors, which may not be chosen yet. A study does that.
    Nor does it connect to a database: a cohort with queries must have been fetched."""
    contents = []
    for path in cohort.paths():
        if not path.is_file():
            return cohort.prepare(cohort.read_with_doubts())  # The reader knows best what to say.
        with path.open("rb") as file:
            contents.append(hashlib.file_digest(file, "sha256").digest())
    memory.require(3 * sum(path.stat().st_size for path in cohort.paths()), "its files", "Use fewer rows or columns")
    # The choice of predictors changes the rows only under a rule on missing values.
    choice = set() if cohort.include.count_gaps else {"ignore", "variables"}
    reading = cohort.model_dump_json(exclude={"trusted", "match", "lookalikes", *choice})
    tables = open_cache(cohort).keep(
        digest("tables", reading, contents), lambda: cohort.prepare(cohort.read_with_doubts()), mapped=False
    )
    pa.default_memory_pool().release_unused()  # Or it would keep what reading took, for as long as the study runs.
    return tables
