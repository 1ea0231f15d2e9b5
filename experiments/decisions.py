"""From scores to decisions: the precision target, the audit, novelty and explanations.

    python -m experiments.decisions [SET ...]

The sets are found as in `experiments.text`. Each model is the winner of a short search.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

from experiments.scratch import load, scratch_store
from mlknn_mlflow import InputError, audit, load_dataset, tune
from mlknn_mlflow.data import take_rows
from mlknn_mlflow.model.threshold import lowest_threshold
from mlknn_mlflow.schema.conversion import convert_rows
from mlknn_mlflow.threads import run_parallel

SETS = ["emotions", "enron", "cooking", "goemotions"]
TRIALS, TARGET, FLIPPED = 30, 0.9, 0.02


def texts_of(data):
    """The column of text, if that is the only feature."""
    return data.X_test.iloc[:, 0] if data.schema.features[0].kind == "text" else None


def precision_target(data):
    """Beside one threshold on the same model's scores, with the same room for sampling error."""
    try:
        result = tune(data, TRIALS, min_precision=TARGET, register=False)
    except InputError:
        return {"target": "refused"}
    fitted, known = result.model.fitted_, result.model.schema_.label_names
    own = fitted.out_of_sample()
    cut = (
        lowest_threshold(own.values, own.candidates.among(fitted.training.labels), TARGET) or np.inf
    )
    scores = fitted.results(convert_rows(data.X_test, data.schema))[fitted.scorer.role]
    truth = data.test_labels[:, : len(known)]
    hits = np.sum(scores.candidates.among(truth) & (scores.values > cut))
    return {
        "precision": result.test["micro_precision"],
        "recall": result.test["micro_recall"],
        "precision, one threshold": hits / max(np.sum(scores.values > cut), 1),
        "recall, one threshold": hits / data.test_labels.nnz,
    }


def flips_found(data):
    """The share of the flipped cells among the first so many that each method lists."""
    from cleanlab.multilabel_classification.rank import get_label_quality_scores_per_class

    is_used = data.labels.sum(axis=0) > 0
    is_flipped = np.random.default_rng(0).random((data.n_rows, is_used.sum())) < FLIPPED
    noisy, count = data.labels[:, is_used].toarray().astype(bool) ^ is_flipped, is_flipped.sum()
    listed = audit(load_dataset(data.X, noisy.astype(int), test_size=0)).head(count)
    if texts_of(data) is not None:
        X = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2).fit_transform(
            data.X.iloc[:, 0]
        )
    else:
        X = (TfidfTransformer() if sparse.issparse(data.X) else StandardScaler()).fit_transform(
            data.X
        )
    folds, model = KFold(5, shuffle=True, random_state=0), LogisticRegression(solver="liblinear")
    probabilities = run_parallel(
        lambda y: cross_val_predict(model, X, y, cv=folds, method="predict_proba")[:, 1], noisy.T
    )
    tags = [np.flatnonzero(row).tolist() for row in noisy]
    quality = get_label_quality_scores_per_class(tags, np.transpose(probabilities))
    return {
        "flips found": is_flipped[listed["row"], listed["label"].astype(int)].sum() / count,
        "flips found, cleanlab": is_flipped.ravel()[np.argsort(quality.ravel())[:count]].mean(),
    }


def novelty(model, data, corpora):
    """Word counts take another corpus by the words that name their columns."""
    own = model.novelty(data.X_test)
    found = {"ordinary rows flagged": np.mean(own > 0.95)}
    for name, texts in corpora.items():
        if sparse.issparse(data.X):
            texts = CountVectorizer(vocabulary=data.feature_names, binary=True).transform(texts)
        elif texts_of(data) is None or name == data.name:
            continue
        other = model.novelty(texts if sparse.issparse(texts) else texts.tolist())
        found[f"AUC against {name}"] = roc_auc_score(
            np.repeat([0, 1], [len(own), len(other)]), np.r_[own, other]
        )
    return found


def faithfulness(model, data):
    """How far a label's probability falls without its two named features, or two others."""
    random, falls = np.random.default_rng(0), []
    X, is_text = take_rows(data.X_test, np.arange(150)), texts_of(data) is not None
    for row, reasons in enumerate(model.reasons(X)):
        one = take_rows(X, [row])
        if is_text:
            parts = np.array(TfidfVectorizer().build_analyzer()(one.iloc[0, 0]))
        else:
            one = one.toarray() if sparse.issparse(one) else one
            parts = np.array(data.feature_names)
        for reason in reasons:
            named = [each["word"] or each["column"] for each in reason["features"][:2]]
            rest = np.setdiff1d(parts if is_text else parts[one[0] != 0], named)
            others = random.permutation(rest)[: len(named)]
            if is_text:
                rows = [" ".join(parts[~np.isin(parts, gone)]) for gone in ([], named, others)]
            else:
                rows = np.vstack(
                    [np.where(np.isin(parts, gone), np.nan, one) for gone in ([], named, others)]
                )
            probabilities = model.predict_proba(rows)[
                :, model.schema_.label_names.index(reason["label"])
            ]
            falls.append(probabilities[0] - probabilities[1:])
    return dict(
        zip(("fall without named", "fall without others"), np.mean(falls, axis=0), strict=True)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    corpora = {name: texts_of(load(name))[:3_000] for name in ("cooking", "goemotions", "depends")}
    for name in parser.parse_args().sets:
        data = load(name)
        with scratch_store():
            model = tune(data, TRIALS, register=False).model
            figures = precision_target(data) | novelty(model, data, corpora)
            figures |= faithfulness(model, data) | flips_found(data)
        print(
            name, pd.Series(figures).to_string(float_format="{:.3f}".format), sep="\n", flush=True
        )


if __name__ == "__main__":
    main()
