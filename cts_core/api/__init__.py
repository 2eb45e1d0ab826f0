"""What a Python program calls: studies in one line, scores of plain arrays, and a scikit-learn estimator."""
