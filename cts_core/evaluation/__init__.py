"""From outcomes and predictions to scores with intervals. It needs no training run."""
