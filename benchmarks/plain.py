"""Each step on the simulated cohort as an analyst would script it: the references of steps.py.

Reading, pretraining, the PDF and TransferGBM do the same work as CTS does. The others do only the heart of their step.
None makes CTS's audit, or gives an interval for any metric but the AUROC.
"""

import copy

import joblib
import numpy as np
import pandas as pd

FRACTIONS, REPEATS, RESAMPLES = [0.25, 1.0], 3, 1000
COUNTERPARTS = {
    **dict.fromkeys(["fcnn", "da", "itl"], "network"),
    **dict.fromkeys(["xgboost", "transported-gbm", "adapted-gbm", "refitted-gbm", "pooled"], "boosting"),
    "transfer-gbm": "transfer",
    **{name: name for name in ["linear", "svm", "naive-bayes", "random-forest", "decision-tree", "knn"]},
}
"""The kind of estimator that does a method's fit. Other methods have no plain counterpart."""


def read():
    return pd.read_csv("stays.csv", index_col="stay_id"), pd.read_csv("events.csv", low_memory=False)


def read_and_check():
    """What reading a cohort is in CTS: values are typed, linked to their stays, ordered, and blanked if impossible."""
    stays = pd.read_csv("stays.csv", dtype={"stay_id": str, "patient_id": str})
    events = pd.read_csv("events.csv", dtype={"stay_id": str, "variable": "category", "value": str})
    assert stays["stay_id"].is_unique
    events["stay"] = pd.Index(stays["stay_id"]).get_indexer(events.pop("stay_id"))
    events = events[events["stay"] >= 0].dropna()
    written = events.pop("value").str.strip()
    events["value"] = pd.to_numeric(written.str.lstrip("<>"), errors="coerce")
    events["level"] = written.where(events["value"].isna()).astype("category")
    events["value"] = events["value"].where(events["value"].between(0, 1e4))
    return stays, events.sort_values(["variable", "stay", "hour"])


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


def boost(x, y, settings, start=None):
    """A booster for each of four folds, stopped early; the out-of-fold margins; and their loss."""
    import xgboost
    from sklearn.model_selection import StratifiedKFold

    options = {"objective": "binary:logistic", "eta": 0.07, "lambda": 10, "subsample": 0.8, "colsample_bytree": 0.25}
    options |= {"max_bin": 32, **settings}
    everyone, boosters, held_out = xgboost.DMatrix(x, y, base_margin=start), [], np.zeros(len(y))
    for rows, held in StratifiedKFold(4).split(x, y):
        check = everyone.slice(held)
        stop = {"evals": [(check, "check")], "early_stopping_rounds": 20, "verbose_eval": False}
        booster = xgboost.train(options, everyone.slice(rows), 1000, **stop)
        boosters.append(booster[: booster.best_iteration + 1])
        held_out[held] = boosters[-1].predict(check, output_margin=True)
    return boosters, held_out, np.mean(np.logaddexp(0, held_out) - y * held_out)


def margin_of(boosters, x, start=None):
    return np.mean([each.inplace_predict(x, predict_type="margin", base_margin=start) for each in boosters], axis=0)


class TransferGBM:
    """The source's trees, with the best of three settings; then adapted and refitted trees, and their stack."""

    def __init__(self, x, y):
        trials = [{"max_depth": 2, "eta": 0.1}, {"max_depth": 4}, {"max_depth": 6, "min_child_weight": 5}]
        fits = [boost(x, y, settings) for settings in trials]
        best = np.argmin([loss for *_, loss in fits])
        self.settings, self.source = trials[best], fits[best][0]

    def copy(self):
        return copy.copy(self)

    def fit(self, x, y):
        from sklearn.linear_model import LogisticRegression

        self.adapted, by_adapted, _ = boost(x, y, self.settings, margin_of(self.source, x))
        self.refitted, by_refitted, _ = boost(x, y, self.settings)
        self.stack = LogisticRegression().fit(np.c_[by_adapted, by_refitted], y)
        return self

    def predict_proba(self, x):
        adapted = margin_of(self.adapted, x, margin_of(self.source, x))
        return self.stack.predict_proba(np.c_[adapted, margin_of(self.refitted, x)])


def study(kind):
    from sklearn.model_selection import train_test_split

    stays, events = read()
    x, y = features(stays, events), stays["mortality"].to_numpy()
    local = np.flatnonzero(stays["hospital"] == "B")
    pool, test = train_test_split(local, test_size=0.3, stratify=y[local], random_state=0)
    source = (stays["hospital"] == "A").to_numpy()
    new_model = TransferGBM(x[source], y[source]).copy if kind == "transfer" else lambda: estimator(kind)
    for fraction in FRACTIONS:
        repeats = REPEATS if fraction < 1 else 1
        for _ in range(repeats):
            rows = train_test_split(pool, train_size=fraction, stratify=y[pool])[0] if fraction < 1 else pool
            model = new_model().fit(x[rows], y[rows])
            intervals(y[test], model.predict_proba(x[test])[:, 1], RESAMPLES // repeats)
    joblib.dump((model, x[test], y[test]), f"{kind}.joblib")


def pretrain():
    """The source's model: trees and a network on each of four folds, and a regression. It is tested and saved."""
    from scipy.special import logit
    from sklearn.model_selection import StratifiedKFold, train_test_split

    stays, events = read()
    x, y = features(stays, events), stays["mortality"].to_numpy()
    source, local = (np.flatnonzero(stays["hospital"] == name) for name in "AB")
    _, test = train_test_split(local, test_size=0.3, stratify=y[local], random_state=0)
    boosters, _, _ = boost(x[source], y[source], {"max_depth": 3, "colsample_bytree": 0.1})
    folds = StratifiedKFold(4).split(source, y[source])
    others = [estimator("network").fit(x[source[rows]], y[source[rows]]) for rows, _ in folds]
    others.append(estimator("linear").fit(x[source], y[source]))
    margins = [margin_of(boosters, x[test]), *(logit(model.predict_proba(x[test])[:, 1]) for model in others)]
    intervals(y[test], np.average(margins, axis=0, weights=[7, 1, 1, 1, 1, 5]), RESAMPLES)
    joblib.dump((boosters, others), "source.joblib")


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
    """The report's seven figures and its tables of results. As in CTS, only the subgroups' intervals are new work."""
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import precision_recall_curve, roc_curve

    stays, scores = pd.read_csv("stays.csv", index_col="stay_id"), pd.read_csv("results/scores.csv")
    tested = pd.read_parquet("results/predictions.parquet").query("fraction == 1").join(stays[["age", "sex"]], on="id")
    auroc = scores.query("metric == 'auroc'").pivot(index="fraction", columns="method", values="estimate")
    relevance = pd.read_csv("results/relevance.csv").pivot(index="variable", columns="method", values="relevance")
    figures = [Figure() for _ in range(7)]
    curves, gains, flow, heat, bars = (figure.subplots() for figure in figures[:5])
    (calibration, benefit), (roc, precision) = (figure.subplots(1, 2) for figure in figures[5:])
    curves.plot(auroc, label=auroc.columns)
    gains.plot(auroc.sub(auroc["linear"], axis=0))
    flow.text(0.5, 0.5, f"{len(stays)} stays")
    heat.pcolormesh(relevance)
    bars.barh(relevance.index, relevance["linear"])
    cuts = np.linspace(0.01, 0.6, 60)
    for _, own in tested.groupby("method", observed=True):
        y, risk = own["truth"].to_numpy(), own["prediction"].to_numpy()
        calibration.plot(*calibration_curve(y, risk, n_bins=10, strategy="quantile")[::-1])
        benefit.plot(cuts, [np.mean((risk >= cut) * (y - (1 - y) * cut / (1 - cut))) for cut in cuts])
        roc.plot(*roc_curve(y, risk)[:2])
        precision.plot(*precision_recall_curve(y, risk)[1::-1])

    advised = tested.query("method == 'linear'")
    groups = [*advised.groupby(pd.cut(advised["age"], [0, 45, 65, 80, 200])), *advised.groupby("sex")]
    # CTS gives no interval for a group with few events.
    groups = {name: own for name, own in groups if own["truth"].sum() > 10}
    subgroups = {name: intervals(*own[["truth", "prediction"]].to_numpy().T, RESAMPLES) for name, own in groups.items()}
    tables = [stays.groupby("hospital").describe().T.head(40), scores.query("fraction == 1"), auroc, subgroups]
    with PdfPages("plain.pdf") as pages:
        for table in tables:
            figures.append(Figure(figsize=(8.3, 11.7)))
            figures[-1].text(0.05, 0.95, pd.DataFrame(table).round(3).to_string(), va="top", size=6)
        for figure in figures:
            pages.savefig(figure)
