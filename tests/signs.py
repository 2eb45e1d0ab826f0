"""A ward on which one sign of the event comes early and another late."""

import numpy as np
import pandas as pd


def early_and_late_signs(count):
    """Stays, and the keys of an hourly warning. One sign is up from 24 to 6 hours before the event, another after."""
    random = np.random.default_rng(0)
    end = random.integers(30, 60, count)
    onset = np.where(np.arange(count) % 4 == 0, end, np.nan)
    stays = pd.DataFrame({"id": np.arange(count), "age": random.integers(20, 90, count), "end": end, "onset": onset})
    stay = np.repeat(np.arange(count), end)
    hour = np.concatenate([np.arange(each) for each in end])
    left = onset[stay] - hour
    # Were every event announced early, a model with a memory would have no need of the late sign.
    is_announced = stay % 8 == 0
    signs = {"early": 2.0 * (is_announced & (left > 6) & (left <= 24)), "late": 3.0 * (left <= 6), "noise": 0.0}
    values = {name: (sign + random.normal(10, 1, len(hour))).round(2) for name, sign in signs.items()}
    return stays, {
        "events": pd.DataFrame({"id": stay, "hour": hour, **values}),
        "id": "id",
        "time": "hour",
        "end": "end",
        "window_hours": 1,
        "rolling": {"every_hours": 1},
        "outcomes": {"event": {"kind": "event", "column": "onset", "within_hours": 12}},
        "ignore": [],
        "trusted": ["early", "late"],
    }
