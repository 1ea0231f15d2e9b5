"""The `learned` post-processor, and each step before it, against a slow, obvious version."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics.pairwise import cosine_distances
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from mlknn_mlflow import MLkNNClassifier, load_dataset, load_model, save_model, tune
from mlknn_mlflow.features.text import TextEncoder, learn_text, term_hashes, tokenised
from mlknn_mlflow.flavor.answers import answer
from mlknn_mlflow.metrics import metrics_of
from mlknn_mlflow.neighbors import NeighborIndex, rare_terms
from mlknn_mlflow.schema.labels import as_label_matrix
from mlknn_mlflow.scorers.base import Training
from mlknn_mlflow.scorers.learned import svms
from mlknn_mlflow.scorers.learned.shortlist import DEPTHS, NAME, NEAREST, USES, Evidence, Shortlist
from tests.support import answers_of

RANDOM = np.random.default_rng(0)
ROWS = sparse.csr_matrix(RANDOM.random((300, 80)) * (RANDOM.random((300, 80)) < 0.1))
WORDS = np.array(
    [a + b + c + d for a in "bdfgkl" for b in "aeiou" for c in "mnprst" for d in ("o", "ix")]
)


def questions(n_rows, seed=0):
    """Each of 120 tags has three words, and a text has two words of each of its two tags."""
    random = np.random.default_rng(seed)
    tags = random.integers(120, size=(n_rows, 2))
    words = np.c_[
        WORDS[tags.repeat(2, axis=1) * 3 + random.integers(3, size=(n_rows, 4))],
        random.choice(WORDS, (n_rows, 2)),
    ]
    return pd.DataFrame(
        {"text": list(map(" ".join, words)), "tags": [f"t{a}|t{b}" for a, b in tags]}
    )


@given(st.lists(st.text("abé ", max_size=12), min_size=1, max_size=5))
def test_terms_are_those_of_scikit_learn(texts):
    texts = tokenised(pd.Series([*texts, "ab ba"] * 2))  # so that every term is in two rows
    learned, encoded = learn_text(texts, with_characters=True)
    words = CountVectorizer(ngram_range=(1, 2), token_pattern=r"\w+")
    grams = CountVectorizer(ngram_range=(3, 5), analyzer="char_wb")
    for vocabulary, peer in zip(learned["vocabularies"], (words, grams), strict=True):
        assert set(vocabulary["hashes"]) == set(
            term_hashes(peer.fit(texts).get_feature_names_out())
        )
    np.testing.assert_allclose(TextEncoder(learned)(texts).toarray(), encoded.toarray())


def test_long_texts_get_no_character_grams():
    assert len(learn_text(pd.Series(["word " * 200] * 2), True)[0]["vocabularies"]) == 1


@pytest.mark.parametrize(("meetings", "recall"), [(10**6, 1), (100, 0.7)])
def test_rows_found_by_rare_terms_are_ranked_by_all(monkeypatch, meetings, recall):
    monkeypatch.setattr(rare_terms, "_MEETINGS_PER_ROW", meetings)
    distances, indices = rare_terms.RareTermIndex(ROWS).leave_one_out(5)
    np.testing.assert_allclose(
        distances, np.take_along_axis(cosine_distances(ROWS), indices, 1), atol=1e-6
    )
    assert (
        distances <= NeighborIndex(ROWS, "cosine").leave_one_out(5)[0][:, -1:] + 1e-6
    ).mean() >= recall


def test_the_shortlist_has_the_labels_with_most_votes_or_with_their_name_in_the_text():
    Y = RANDOM.random((300, 200)) < 0.02
    names = sparse.csr_matrix(normalize(RANDOM.random((200, 80)) < 0.02))
    training, graph = (
        Training(ROWS, as_label_matrix(Y), names=names),
        NeighborIndex(ROWS, "cosine").leave_one_out(100),
    )
    shortlist = Shortlist(None)
    labels, signs = shortlist.out_of_sample(shortlist.fit(training, graph), training, graph)
    near, carried = 1 - graph.distances[..., None], Y[graph.indices]
    votes = [
        (near**3 * carried)[:, :depth].sum(1) / (1e-9 + (near**3)[:, :depth].sum(1))
        for depth in DEPTHS
    ]
    named = ((ROWS > 0) @ names.power(2).T).toarray()
    expected = dict(enumerate(votes)) | {
        NEAREST: (near * carried).max(1),
        NAME: named,
        USES: Y.sum(0) - Y,
    }
    for column, values in expected.items():
        np.testing.assert_allclose(
            signs[..., column], np.take_along_axis(values, labels, 1), atol=1e-5
        )
    merit = votes[-1] + 0.1 * named**2
    assert (np.diff(labels) > 0).all()
    np.testing.assert_allclose(
        np.sort(np.take_along_axis(merit, labels, 1)), np.sort(merit)[:, -48:], atol=1e-5
    )


def test_the_svms_approach_liblinears_and_never_score_a_row_that_they_saw():
    Y = ROWS[:, :3].toarray() > 0
    training, scorer = Training(ROWS, as_label_matrix(Y)), svms.LabelSvms(None)
    everything = Evidence(np.tile(np.arange(3, dtype=np.int32), (300, 1)), None)
    state, unit, held = scorer.fit(training, everything), normalize(ROWS), np.arange(300) % 4 == 1
    for label, y in enumerate(Y.T):
        peer = LinearSVC(C=2 / np.sqrt(1 + y.sum() / 5), intercept_scaling=0.5)
        whole = peer.fit(unit, y).decision_function(unit)
        np.testing.assert_allclose(scorer.score(state, ROWS, everything)[:, label], whole, atol=0.2)
        unseen = peer.fit(unit[~held], y[~held]).decision_function(unit[held])
        own = scorer.out_of_sample(state, training, everything)[held, label]
        assert np.abs(own - unseen).mean() < np.abs(own - whole[held]).mean() / 2


def test_shuffled_tags_are_not_learned():
    table = questions(600)
    tags = table["tags"].sample(frac=1, random_state=0).to_numpy()
    model = MLkNNClassifier(postprocessor="learned", cut_for="micro_f1").fit(table[["text"]], tags)
    assert metrics_of(model.leave_one_out())["micro_f1"] < 0.05


def test_a_stored_model_gives_a_row_one_answer_and_shows_its_neighbours(tmp_path):
    data = load_dataset(questions(600), "tags")
    model = MLkNNClassifier(postprocessor="learned", cut_for="micro_f1").fit(
        data.X, data.labels, data.schema
    )
    save_model(model, tmp_path)
    loaded, rows = load_model(tmp_path), pd.concat([data.X[:5], pd.DataFrame({"text": ["", None]})])
    singles = [loaded.predict_proba(rows[at : at + 1])[0] for at in range(7)]
    np.testing.assert_allclose(singles, answers_of(model, rows)[2], atol=1e-9)
    assert [nearest[0]["id"] for nearest in loaded.explain(rows[:5])] == list("01234")
    assert answer(loaded, rows[:0]).as_lists().empty


def test_it_wins_the_default_search_on_text(store):
    result = tune(questions(4_000), 6, labels="tags", folds=2)
    trials = result.trials.sort_index()
    assert trials["postprocessor"][:2].tolist() == ["bayes", "learned"]
    assert result.best_params["postprocessor"] == "learned"
    assert "k" not in result.best_params
    assert result.test["micro_f1"] > 0.98


def test_cooking(data_dir):
    data = load_dataset("cooking")
    model = MLkNNClassifier(postprocessor="learned", cut_for="micro_f1").fit(
        data.X, data.labels, data.schema
    )
    assert (data.n_rows, data.n_test_rows) == (12_404, 3_000)
    assert metrics_of(model.leave_one_out())["micro_f1"] > 0.575
