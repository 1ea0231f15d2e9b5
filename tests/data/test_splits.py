import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlknn_mlflow.data import stratified_folds
from mlknn_mlflow.data.splits import stratified_hold_out
from mlknn_mlflow.errors import InputError

Y = (np.random.default_rng(0).random((1000, 6)) < [0.01, 0.02, 0.05, 0.1, 0.3, 0.5]).astype(np.int8)


@given(st.lists(st.integers(0, 8), min_size=2, max_size=40), st.integers(2, 5), st.integers(0, 9))
def test_folds_partition_the_rows_and_keep_groups_whole(groups, n_folds, seed):
    groups, labels = np.array(groups), Y[: len(groups)]
    if len(set(groups)) < n_folds:
        with pytest.raises(InputError, match="Too few groups"):
            stratified_folds(labels, n_folds, seed, groups)
        return
    folds = stratified_folds(labels, n_folds, seed, groups)
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(len(groups)))
    for train, held in folds:
        assert len(held)
        assert train.tolist() == sorted(set(range(len(groups))) - set(held))
        assert not set(groups[train]) & set(groups[held])


def test_folds_share_out_rows_and_labels_evenly():
    folds = stratified_folds(Y, 5, seed=0)
    assert [len(held) for _, held in folds] == [200] * 5
    assert np.ptp([Y[held].sum(axis=0) for _, held in folds], axis=0).max() <= 2


def test_stratified_hold_out_takes_its_share_of_every_label():
    _, test = stratified_hold_out(Y, 0.2, 0, None)
    assert len(test) == 200
    np.testing.assert_allclose(Y[test].sum(axis=0), 0.2 * Y.sum(axis=0), atol=1.5)


def test_the_seed_decides_and_the_order_of_labels_does_not():
    held = stratified_hold_out(Y, 0.2, 0, None)[1].tolist()
    assert stratified_hold_out(Y[:, ::-1], 0.2, 0, None)[1].tolist() == held
    assert stratified_hold_out(Y, 0.2, 1, None)[1].tolist() != held


def test_impossible_splits():
    with pytest.raises(InputError, match="Too few rows for 5 folds: there are 3"):
        stratified_folds(Y[:3], 5, 0)
