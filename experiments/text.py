"""The default search beside the specialists for text with many tags, each on one thread.

    python -m experiments.text [SET ...]

cooking and bibtex are named sets. Each of the others is a folder, or one under MLKNN_DATA_DIR,
that holds train.csv and test.csv, perhaps compressed, with the tags in their last column.

A peer gets tf-idf of words, word pairs and character 3- to 5-grams, and a threshold that is tuned
on a fifth of the training rows. Its time is one fit and its predictions, without making the
features or tuning the threshold. Ours includes both.
"""

import argparse
import os
import resource
import tempfile
import time

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder, normalize
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from experiments.scratch import load, scratch_store
from mlknn_mlflow import tune
from mlknn_mlflow.metrics import Candidates, Evaluation, Predictions, metrics_of

SETS = ["cooking", "bibtex", "goemotions", "depends"]
FIGURES = ["micro_f1", "precision_at_1", "precision_at_5"]
TOP = 48
MOST_SVMS = 2_000


def peer_features(data):
    steps = []
    for column in data.schema.features:
        if column.kind == "text":
            options = {"sublinear_tf": True, "min_df": 2}
            steps += [
                (TfidfVectorizer(ngram_range=(1, 2), **options), column.name),
                (TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), **options), column.name),
            ]
        elif column.kind == "category":
            steps.append((OneHotEncoder(handle_unknown="ignore"), [column.name]))
    encoder = make_column_transformer(*steps) if steps else TfidfTransformer()
    return [
        normalize(sparse.csr_matrix(X))
        for X in (encoder.fit_transform(data.X), encoder.transform(data.X_test))
    ]


def linear_svc(X, labels, queries):
    scores = np.full((queries.shape[0], labels.shape[1]), -9.0)
    for label, y in enumerate(labels.T.toarray()):
        if y.any():
            scores[:, label] = LinearSVC(C=0.5, dual=True).fit(X, y).decision_function(queries)
    best = np.argsort(-scores)[:, :TOP]
    return [list(zip(own, row[own], strict=True)) for own, row in zip(best, scores, strict=True)]


def omikuji(X, labels, queries):
    from omikuji import Model

    with tempfile.NamedTemporaryFile() as file:
        started = time.process_time()
        file.write(f"{X.shape[0]} {X.shape[1]} {labels.shape[1]}\n".encode())
        dump_svmlight_file(X, sparse.csr_matrix(labels), file, multilabel=True)
        file.flush()
        rows = [list(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in queries]
        omikuji.overhead = time.process_time() - started  # of its file interface, and not counted
        model = Model.train_on_data(file.name, n_threads=1)
    model.init_prediction_thread_pool(1)
    return [model.predict(row, top_k=TOP) for row in rows]


def napkinxc(X, labels, queries):
    from napkinxc.models import PLT

    with tempfile.TemporaryDirectory() as folder:
        model = PLT(folder, threads=1, seed=0)
        model.fit(
            X.astype(np.float32),
            [own.tolist() for own in np.split(labels.indices, labels.indptr[1:-1])],
        )
        return model.predict_proba(queries.astype(np.float32), top_k=min(TOP, labels.shape[1]))


def as_evaluation(answers, truth, threshold):
    labels, scores = np.array([pair for row in answers for pair in sorted(row)]).T
    candidates = Candidates(
        np.cumsum([0, *map(len, answers)]), labels.astype(np.int32), truth.shape[1]
    )
    return Evaluation(truth, Predictions(candidates, scores >= threshold, scores))


def best_threshold(evaluation):
    order = np.argsort(-evaluation.predictions.decisions)
    f1 = evaluation.is_true[order].cumsum() / (np.arange(len(order)) + 1 + evaluation.truth.nnz)
    return evaluation.predictions.decisions[order[f1.argmax()]]


def with_seconds(work, *arguments):
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def peer_row(peer, data, X, X_test):
    is_held = np.random.default_rng(0).random(data.n_rows) < 0.2
    held = peer(X[~is_held], data.labels[~is_held], X[is_held])
    threshold = best_threshold(as_evaluation(held, data.labels[is_held], 0))
    answers, seconds = with_seconds(peer, X, data.labels, X_test)
    found = metrics_of(as_evaluation(answers, data.test_labels, threshold))
    return {name: found[name] for name in FIGURES} | {"fit": seconds - getattr(peer, "overhead", 0)}


def our_row(data):
    result, seconds = with_seconds(tune, data)
    model = clone(result.model)
    _, fit = with_seconds(
        lambda: model.fit(data.X, data.labels, data.schema, data.groups).predictions(data.X_test)
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    figures = {name: result.test[name] for name in FIGURES}
    return figures | {
        "fit": fit,
        "search": seconds,
        "peak GB": peak,
        "winner": result.ranked[0].name,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    os.environ["OMP_NUM_THREADS"] = "1"
    for name in parser.parse_args().sets:
        data = load(name)
        with scratch_store(), threadpool_limits(1):
            rows = {"ours": our_row(data)}
            features = peer_features(data)
            for peer in [omikuji, napkinxc] + [linear_svc] * (data.n_labels <= MOST_SVMS):
                rows[peer.__name__] = peer_row(peer, data, *features)
        print(
            data,
            pd.DataFrame(rows.values(), list(rows)).round(3).to_string(na_rep=""),
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
