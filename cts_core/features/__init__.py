"""From tables to numbers. Nothing here sees a label or anything after the prediction window."""
