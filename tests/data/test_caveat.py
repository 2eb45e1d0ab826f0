import pickle

from cts_core import Cohort
from cts_core.data.caveat import Caveat


def test_a_loss_is_marked_whatever_the_file_is_called_and_survives_the_cache(tmp_path):
    path = tmp_path / "left out.csv"
    path.write_text("lab,ward\n1.5,a\n2.5,A\n<0.5,a\n3.5,b\n")
    notes = pickle.loads(pickle.dumps(Cohort(stays=path).read().notes))
    (loss,) = (note for note in notes if isinstance(note, Caveat))
    assert len(notes) == 2  # The other says that two spellings were read as one, which loses nothing.
    assert loss.summary == "In left out.csv, values given as a limit were read as the limit itself"
    assert loss.columns == ("lab",)
    assert "<0.5" in loss and "<0.5" in loss.evidence
