"""The labels of those settings of methods whose key would not tell a reader what they are."""

from cts_core.methods.base import Method
from cts_core.methods.rnn import Stepwise
from cts_core.ui.shared.forms import Control

_LABELS = {
    "anchored": "Stay near the pretrained weights",
    "averaged": "Also use the mean state",
    "batch": "Batch size",
    "bends": "Let slopes change at the median",
    "by_split": "Sample features for each split",
    "child_weight": "Least child weight",
    "column_share": "Share of features for each tree",
    "describing": "Pretrain on the variables too",
    "features": "Summaries of measurements",
    "gentle": "Fine-tune gently",
    "grid": "Search the paper's grid",
    "leaf": "Fewest rows in a leaf",
    "leaks": "Leak rates",
    "masks": "Use the times of measurement",
    "most_passes": "Most stays read in pretraining",
    "order": "Column that orders a patient's stays",
    "points": "Points in each series",
    "probe": "Fit the output layer first",
    "radius": "Spectral radius",
    "rate": "Learning rate",
    "recurrent": "Add a recurrent network",
    "ridge": "Ridge penalty",
    "rounds": "Most trees",
    "row_share": "Share of stays for each tree",
    "scaling": "Input scaling",
    "search": "Further designs to try",
    "shrink": "Shrink the coefficients",
    "smote": "Balance the classes (SMOTE)",
    "sparse": "Drop most features (elastic net)",
    "start": "Starting weights",
    "statistic": "Value of a repeated measurement",
    "step_hours": "Hours in a step",
    "strength": "Size of the penalty",
    "trim": "Treat extreme values as missing",
    "tuning_epochs": "Epochs of fine-tuning",
    "tuning_rate": "Learning rate in fine-tuning",
    "widths": "Units in a layer",
}


def controls(method: type[Method], is_rolling: bool) -> dict[str, Control]:
    """A control for each setting that applies. A plugin's setting keeps its own title, if it has one."""
    fields = dict(method.model_fields)
    if issubclass(method, Stepwise) and not is_rolling:
        del fields["step_hours"]
    return {name: Control(field.title or _LABELS.get(name, "")) for name, field in fields.items()}
