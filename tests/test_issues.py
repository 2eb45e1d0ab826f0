import json
import pickle

import pytest

from cts_core.data.disclosure import PublicWording
from cts_core.io.format import Ambiguous, ask
from cts_core.issues import DataError, Issue, as_toml, leave_out, trust
from cts_core.messages import Column, Count, Message, Value
from cts_core.models.refusal import Misfit

CAUSE = Message("{name} is odd.", "{n} stays have {cell}.", name=Column("z"), n=Count(3), cell=Value("Smith"))
ISSUE = Issue("odd", CAUSE, ("z",), (leave_out("z"), trust("z")), Message("See {units:key}."))


def test_a_stop_lists_its_issues_with_their_remedies():
    error = DataError([ISSUE], "Stopped.", lambda remedy: as_toml(remedy, {"ignore": ["a"]}))
    assert str(error).splitlines() == [
        "Stopped.",
        "- 'z' is odd. 3 stays have Smith. See `units`. Settle it with one of:",
        "    # Leave it out: under [cohort], in place of its `ignore`",
        '    ignore = ["a", "z"]',
        "    # Mark as trusted: under [cohort]",
        '    trusted = ["z"]',
    ]


@pytest.mark.parametrize(
    "error",
    [
        DataError([ISSUE]),
        Ambiguous([ask("sheet", Message("Which?"), {"This": {"sheet": "A"}})]),
        Misfit([ISSUE], {"z": "z"}, {"z": [], "w": []}),
    ],
)
def test_an_error_keeps_its_issues_on_the_way_from_a_worker(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.issues) == (type(error), str(error), error.issues)


def test_a_stored_issue_keeps_its_values_and_a_report_shows_none():
    stored = Issue.from_json(json.loads(json.dumps(ISSUE.to_json())))
    assert (stored.code, stored.variable, stored.values) == ("odd", "z", {"name": "z", "n": 3, "cell": "Smith"})
    assert PublicWording().say(stored.summary) == "'z' is odd."
