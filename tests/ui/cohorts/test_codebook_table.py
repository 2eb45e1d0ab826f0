import json

from cts_core.workspace import demo


def test_the_remarks_have_a_width_of_their_own_since_most_are_blank(open_page):
    demo.cohort(200)
    (codebook,) = (each for each in open_page("1_Cohorts.py").dataframe if "Role" in each.value)
    assert json.loads(codebook.proto.columns)["To check"]["width"] >= 200
