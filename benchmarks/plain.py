"""Each step on the simulated cohort as an analyst would script it: the references of steps.py.

A reference does only the heart of its step: no checks, no other metric, nothing saved but its model.
"""

import joblib
import numpy as np
import pandas as pd

FRACTIONS, REPEATS, RESAMPLES = [0.25, 1.0], 3, 1000
COUNTERPARTS = {
    **dict.fromkeys(["fcnn", "da", "itl"], "network"),
    **dict.fromkeys(
        ["xgboost", "transported-gbm", "adapted-gbm", "refitted-gbm", "transfer-gbm", "pooled"], "boosting"
    ),
    **{name: name for name in ["linear", "svm", "naive-bayes", "random-forest", "decision-tree", "knn"]},
}
"""The kind of estimator that does a method's local fit. Other methods have no plain counterpart."""


def read():
    return pd.read_csv("stays.csv", index_col="stay_id"), pd.read_csv("events.csv", low_memory=False)


def features(stays, events):
    events = events[events["hour"] <= 24]
    values = pd.to_numeric(events["value"], errors="coerce").groupby([events["stay_id"], events["variable"]])
    quantiles = values.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack()
    table = pd.concat([quantiles, values.agg(["first", "last", "min", "max", "count"])], axis=1).unstack()
    static = pd.get_dummies(stays[["age", "sex", "weight", "admission"]])
    return np.c_[table.reindex(stays.index), static].astype("f4")


def estimator(kind):
    from sklearn import calibration, ensemble, impute, linear_model, naive_bayes, neighbors, neural_network, svm, tree
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if kind == "boosting":
        from xgboost import XGBClassifier

        return XGBClassifier(n_estimators=300, learning_rate=0.05, max_depth=4)
    last = {
        "linear": linear_model.LogisticRegressionCV(Cs=[1e-3, 1e-2, 0.1, 1], cv=3, scoring="neg_log_loss"),
        "network": neural_network.MLPClassifier((128, 64, 32), batch_size=128, max_iter=50, early_stopping=True),
        "svm": calibration.CalibratedClassifierCV(svm.SVC(), cv=3),
        "naive-bayes": naive_bayes.GaussianNB(),
        "random-forest": ensemble.RandomForestClassifier(),
        "decision-tree": tree.DecisionTreeClassifier(min_samples_leaf=10),
        "knn": neighbors.KNeighborsClassifier(),
    }[kind]
    return make_pipeline(impute.SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler(), last)


def intervals(truth, risk, resamples):
    from sklearn.metrics import roc_auc_score

    draws = np.random.default_rng(0).integers(len(truth), size=(resamples, len(truth)))
    return np.nanquantile([roc_auc_score(truth[rows], risk[rows]) for rows in draws], [0.025, 0.975])


def study(kind):
    from sklearn.model_selection import train_test_split

    stays, events = read()
    x, y = features(stays, events), stays["mortality"].to_numpy()
    local = np.flatnonzero(stays["hospital"] == "B")
    pool, test = train_test_split(local, test_size=0.3, stratify=y[local], random_state=0)
    for fraction in FRACTIONS:
        repeats = REPEATS if fraction < 1 else 1
        for _ in range(repeats):
            rows = train_test_split(pool, train_size=fraction, stratify=y[pool])[0] if fraction < 1 else pool
            model = estimator(kind).fit(x[rows], y[rows])
            intervals(y[test], model.predict_proba(x[test])[:, 1], RESAMPLES // repeats)
    joblib.dump((model, x[test], y[test]), f"{kind}.joblib")


def pretrain():
    stays, events = read()
    source = (stays["hospital"] == "A").to_numpy()
    estimator("network").fit(features(stays, events)[source], stays["mortality"][source])


def all_intervals():
    points = pd.read_parquet("results/predictions.parquet").groupby(["method", "fraction"])
    for _, point in points:
        for _, fit in (repeats := point.groupby("repeat")):
            intervals(fit["truth"].to_numpy(), fit["prediction"].to_numpy(), RESAMPLES // len(repeats))


def relevance():
    from sklearn.inspection import permutation_importance

    features(*read())  # As the API's step has to.
    permutation_importance(*joblib.load("linear.joblib"), scoring="roc_auc", n_repeats=1)


def scoring():
    pd.Series(joblib.load("linear.joblib")[0].predict_proba(features(*read()))[:, 1]).to_csv("plain-risks.csv")


def pdf():
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    with PdfPages("plain.pdf") as pages:
        for metric, scores in pd.read_csv("results/scores.csv").groupby("metric"):
            axes = Figure().subplots()
            for method, curve in scores.groupby("method"):
                axes.plot(curve["fraction"], curve["estimate"], label=method)
                axes.fill_between(curve["fraction"], curve["low"], curve["high"], alpha=0.2)
            axes.legend(title=metric)
            pages.savefig(axes.figure)
