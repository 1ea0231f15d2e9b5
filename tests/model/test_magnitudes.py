"""Any finite value, in training or in a query, gives finite scores."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from mlknn_mlflow import MLkNNClassifier
from mlknn_mlflow.features.dates import PARTS, date_encoder
from mlknn_mlflow.features.magnitudes import saturate
from mlknn_mlflow.features.space import FEATURE_WEIGHTS, SCALINGS
from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.model import LearnerClassifier
from mlknn_mlflow.model.threshold import Threshold
from mlknn_mlflow.neighbors import DISTANCES
from mlknn_mlflow.neighbors.graph import blank_graph
from mlknn_mlflow.schema.labels import as_label_matrix
from mlknn_mlflow.scorers.base import Training
from mlknn_mlflow.scorers.estimators import BASES, KERNELS
from mlknn_mlflow.scorers.parameters import domains
from mlknn_mlflow.scorers.registry import LEARNERS, POSTPROCESSORS, RIDGES
from mlknn_mlflow.scorers.votes import VOTE_WEIGHTS, Votes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MOST = np.finfo(float).max
SIZES = [MOST, 1e155, 1e100, 3e38, 1e17, 1, 1e-30, 2e-100, 1e-160, 1e-320]
ROWS, QUERIES = 24, 4
X = np.random.default_rng(0).uniform(-1, 1, (ROWS, 3))
Y = (X > 0).astype(int)
TRAINING = Training(X, as_label_matrix(Y))


def one_of(choices):
    return st.sampled_from(list(choices))


def as_counts(cells):
    return sparse.csr_matrix(np.pad(cells, [(0, 0), (0, 30)]))


def as_vectors(cells):
    return pd.DataFrame({"first": cells[:, 0], "all": list(np.nan_to_num(cells))})


@st.composite
def extreme_tables(draw):
    """Training rows and queries, whose columns have sizes of their own."""
    random = np.random.default_rng(draw(st.integers(0, 1000)))

    def column(n):
        noise = random.uniform(-1, 1, n)
        shapes = {
            "spread": noise,
            "constant": np.ones(n),
            "nearly constant": 1 - 1e-12 * np.abs(noise),
            "rare": noise * (np.arange(n) % 7 == 0),
            "gaps": np.where(noise > 0.5, np.nan, np.sign(noise)),
        }
        values = shapes[draw(one_of(shapes))] * draw(one_of(SIZES))
        if draw(st.booleans()):
            values[random.integers(n)] = -draw(one_of(SIZES))
        return values

    width, form = draw(st.integers(1, 3)), draw(one_of([np.asarray, as_counts, as_vectors]))
    return [form(np.column_stack([column(n) for _ in range(width)])) for n in (ROWS, QUERIES)]


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("scaling", SCALINGS)
@settings(max_examples=30)
@given(
    tables=extreme_tables(),
    point=st.fixed_dictionaries(
        {
            "feature_weights": one_of(FEATURE_WEIGHTS),
            "vote_weights": one_of(VOTE_WEIGHTS),
            "postprocessor": one_of(POSTPROCESSORS),
            "ridge": one_of(RIDGES),
            "blend": one_of([0.7, 0]),
            "cut_for": one_of([None, "micro_f1"]),
        }
    ),
)
def test_scores_are_finite_and_the_same_in_any_batch(scaling, distance, tables, point):
    rows, queries = tables
    model = MLkNNClassifier(3, distance, scaling=scaling, **point).fit(rows, Y)
    decisions = model.decision_function(queries)
    assert np.isfinite([decisions, model.predict_proba(queries)]).all()
    assert np.isfinite(model.kneighbors(queries)[0]).all()
    singles = [model.decision_function(queries[row : row + 1])[0] for row in range(QUERIES)]
    np.testing.assert_allclose(singles, decisions, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("learner", [name for name in LEARNERS if name != "mlknn"])
@settings(max_examples=8)
@given(extreme_tables(), one_of(SCALINGS), one_of(BASES), one_of(KERNELS))
def test_other_learners_scores_are_finite(learner, tables, scaling, base, kernel):
    rows, queries = tables
    params = {"base": base, "kernel": kernel}
    params = {name: params[name] for name in params.keys() & domains(LEARNERS[learner])}
    model = LearnerClassifier(learner, scaling=scaling, **params)
    model.fit(rows, Y if "multi-label" in LEARNERS[learner].tasks else Y[:, 0])
    assert np.isfinite(model.decision_function(queries)).all()


def test_huge_terms_cancel_alike_in_any_batch():
    weights = np.tile([[0.1], [-0.1]], (4, 3))

    def score(rows):
        return RIDGES["linear"]().score({"weights": weights, "intercept": np.zeros(3)}, rows).matrix

    queries = np.random.default_rng(0).normal(0, 1e90, (16, 4)).repeat(2, axis=1)
    np.testing.assert_array_equal([score(row[None])[0] for row in queries], score(queries))


@pytest.mark.parametrize("form", [np.asarray, as_counts])
@pytest.mark.parametrize("mark", [-MOST, MOST, float(np.finfo(np.float32).min), -3.40282e38])
def test_a_no_data_mark_is_a_gap(form, mark):
    cells = np.where(np.arange(ROWS)[:, None] % 3 == np.arange(3), X, 0)
    marked, with_missing = cells.copy(), cells.copy()
    marked[[1, 7], 1], with_missing[[1, 7], 1] = mark, np.nan
    marked, with_missing = form(marked), form(with_missing)
    model, expected = (
        MLkNNClassifier(3, scaling="standard").fit(rows, Y) for rows in (marked, with_missing)
    )
    np.testing.assert_array_equal(model.kneighbors(marked), expected.kneighbors(with_missing))
    assert marked[1, 1] == mark


@pytest.mark.parametrize("unit", [2.0**-300, 2.0**300])
def test_a_column_in_extreme_units_keeps_its_meaning(unit):
    plain, model = (MLkNNClassifier(3, scaling="standard").fit(rows, Y) for rows in (X, X * unit))
    np.testing.assert_array_equal(model.kneighbors(), plain.kneighbors())


def test_saturating_changes_only_extremes_and_never_its_input():
    assert saturate(X) is X
    rows = np.array([[-np.inf, 1e101, 1e-101, 0.5]])
    assert saturate(rows).tolist() == [[-1e100, 1e100, 0, 0.5]]
    assert rows[0, 1] == 1e101


def test_the_first_and_the_last_date_are_ordinary():
    dates = pd.Series(np.array(["0001-01-01", "9999-12-31", "NaT"], "datetime64[us]"))
    np.testing.assert_array_equal(
        date_encoder({"parts": list(PARTS), "span": None})(dates)[:, 0],
        [-719_162, 2_932_896, np.nan],
    )
    frame = pd.DataFrame({"valid_to": np.tile(dates, ROWS // 3)})
    assert np.isfinite(MLkNNClassifier(3).fit(frame, Y).predict_proba(frame)).all()


def test_days_are_rounded_as_in_stored_models():
    moments = np.random.default_rng(0).integers(-4e15, 4e15, 50_000).astype("datetime64[us]")
    days = (moments.astype("datetime64[ns]") - np.datetime64(0, "ns")) / np.timedelta64(1, "D")
    np.testing.assert_array_equal(
        date_encoder({"parts": list(PARTS), "span": None})(pd.Series(moments))[:, 0], days.round(9)
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda scores: POSTPROCESSORS["bayes"](None, 3).fit(TRAINING, scores),
        lambda scores: POSTPROCESSORS["threshold"](None, 3).fit(TRAINING, scores),
        lambda scores: Threshold.fit(scores, TRAINING.labels, "micro_f1"),
    ],
)
def test_nan_never_becomes_an_index(call):
    with pytest.raises(ValueError, match="hold NaN"):
        call(Scores.of(np.full(Y.shape, np.nan)))


def test_an_unfilled_graph_casts_no_votes():
    votes = Votes(None, 3, "uniform")
    with pytest.raises(ValueError, match="not among the training rows"):
        votes.score(votes.fit(TRAINING, None), None, blank_graph(2, 3))
