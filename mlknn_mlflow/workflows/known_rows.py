"""The rows of a table, and which of them a model was trained on."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.data import Dataset
from mlknn_mlflow.data.dataset import Features, stack_rows
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.conversion import convert_rows
from mlknn_mlflow.schema.identity import key_hashes
from mlknn_mlflow.schema.labels import as_label_matrix, label_set_codes
from mlknn_mlflow.schema.matching import Header
from mlknn_mlflow.schema.rows import take_rows

# Of the known ids that now have other content, so many may hold another known row by accident.
_MOST_MOVED = 0.25
_NEARLY_ALL = 0.9
_FEWEST_PAIRS = 20  # With fewer, the labels cannot show whether two sets of rows are the same.
_LEAST_AGREEMENT = 0.5  # This is Cohen's kappa: 0 for unrelated rows, and 1 for the same labels.
_LEAST_SHARED_WEIGHT = 0.7
_MOST_FALSE_LINKS = 0.25  # Where columns go together, some unrelated rows agree in most cells.
_BLOCK_CELLS = 2_000_000


class TableRows(NamedTuple):
    """All rows of a table. Only the `candidates` among them may be used for a comparison."""

    X: Features
    labels: sparse.csr_array
    label_names: list[str]
    schema: Schema
    """The schema of the columns of `X`."""
    others: pd.DataFrame
    candidates: np.ndarray
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, data: Dataset) -> TableRows:
        """Collect the rows of a data set. Its training rows show which groups a model has seen."""
        n_train, n_test = data.n_rows, data.n_test_rows
        others = pd.concat([data.others, data.test_others], ignore_index=True)
        key = data.schema.key_column
        if data.is_test is None and key in data.test_others and _ids_restart(data, key):
            others.loc[n_train:, key] = None
        has_groups = data.groups is not None and data.test_groups is not None
        return cls(
            stack_rows(data.X, data.X_test),
            data.all_labels,
            data.label_names,
            data.schema,
            others.reindex(range(n_train + n_test)),
            np.arange(n_train + n_test) >= n_train,
            np.concatenate([data.groups, data.test_groups]) if has_groups else None,
        )

    def features_for(self, model: MultiLabelClassifier) -> Features:
        """Select a model's features from this table's features and its unused columns."""
        wanted, names = model.schema_.feature_names, self.schema.feature_names
        if wanted == names or not (model.schema_.named and self.schema.named):
            return self.X
        if sparse.issparse(self.X):
            header = Header(names)
            if all(map(header.find, wanted)):
                return self.X[:, [header.positions(name)[0] for name in wanted]]
            raise InputError("It needs columns that these rows lack.")
        return pd.concat([pd.DataFrame(self.X, columns=names), self.others], axis=1)

    def labels_for(self, model: MultiLabelClassifier) -> sparse.csr_array:
        """Give the table's labels in the model's order. One that the table lacks is on no row."""
        header, n_rows = Header(self.label_names), self.labels.shape[0]
        places = [next(iter(header.positions(name)), -1) for name in model.schema_.label_names]
        absent = sparse.csr_array((n_rows, 1), dtype=self.labels.dtype)
        return as_label_matrix(sparse.hstack([self.labels, absent], format="csr")[:, places])

    def hashes(self, column: str | None) -> np.ndarray | None:
        """Return the hashes of a key or group column, if the table has that column."""
        if column and (found_name := Header(list(self.others)).find(column)):
            return key_hashes(self.others[found_name])
        header = Header(self.schema.feature_names)
        if column and header.find(column) and not sparse.issparse(self.X):
            return key_hashes(pd.DataFrame(self.X).iloc[:, header.positions(column)[0]])
        return None


def _ids_restart(data: Dataset, key: str | None) -> bool:
    """Tell whether the test file's ids start again, so that equal ids do not mean equal rows."""
    return bool(
        np.isin(key_hashes(data.test_others[key]), key_hashes(data.others[key])).mean() > 0.9
    )


class KnownRows(NamedTuple):
    places: np.ndarray
    """For each training row its position in the table, or −1 if the table has lost it."""
    is_known: np.ndarray
    """For each row of the table, whether it has the id or else the content of a training row."""
    content: np.ndarray
    """The hash of the content of each row of the table."""
    by_id: bool


def find_known_rows(model: Any, table: TableRows) -> KnownRows:
    """Go by id where the ids have stayed with their rows, and otherwise by content."""
    trained, keys = model.training_rows_, table.hashes(model.schema_.key_column)
    content = model.identify(table.features_for(model))
    label_sets = None
    if model.record_.labels is not None:
        codes = label_set_codes(sparse.vstack([model.record_.labels, table.labels_for(model)]))
        label_sets = np.split(codes.astype(np.uint64), [len(trained.content)])

    old, new = trained.content, content
    by_id = False
    if (
        trained.keys is not None
        and keys is not None
        and _ids_are_stable(trained.keys, keys, old, new, label_sets)
    ):
        by_id = True
        old = np.where(trained.keys != 0, trained.keys, old)
        new = np.where(keys != 0, keys, new)
    places = _find(old, new)
    if label_sets:  # Of several equal rows, the one with the same labels is the right one.
        same = _find(old + label_sets[0], new + label_sets[1])
        places = np.where(same >= 0, same, places)
    # Content that training had three times is known three times, and any further rows are new.
    earlier_equals = 0 if by_id else pd.Series(new).groupby(new).cumcount().to_numpy()
    return KnownRows(places, earlier_equals < count_among(new, old), content, by_id)


def _ids_are_stable(
    old_keys: np.ndarray,
    new_keys: Any,
    old_content: np.ndarray,
    new_content: np.ndarray,
    label_sets: list[np.ndarray] | None,
) -> bool:
    """Tell whether an id stays with its row between exports.

    An id with other content means an edited row, unless each export numbers rows from 1.
    """
    by_key = np.where(old_keys != 0, _find(old_keys, new_keys), -1)
    is_unique = _occurs_once(old_content, old_content) & _occurs_once(old_content, new_content)
    if np.count_nonzero(by_key >= 0) < is_unique.sum() / 2:  # The rows are here under new ids.
        return False
    is_unchanged = np.isin(old_keys + old_content, new_keys + new_content)
    changed = np.flatnonzero((by_key >= 0) & ~is_unchanged)
    if not len(changed):
        return True
    if is_unique[changed].mean() > _MOST_MOVED:
        return False
    if label_sets is None:
        return len(changed) < _NEARLY_ALL * int(np.count_nonzero(by_key >= 0))
    if len(changed) < _FEWEST_PAIRS:
        return True
    before, now = label_sets[0][changed], label_sets[1][by_key[changed]]
    by_chance = np.mean(before != np.random.default_rng(0).permutation(now))
    return bool(np.mean(before != now) <= (1 - _LEAST_AGREEMENT) * by_chance)


def find_edited_rows(model: Any, table: TableRows, known: KnownRows) -> np.ndarray:
    """Give the places of the model's ranked rows, also where a few of a row's cells have changed.

    This is record linkage. Two rows are the same if they agree in most of their cells, each
    weighted by how rare it is, and if chance cannot explain that.
    """
    record, schema = model.record_, model.schema_
    places = known.places[record.ranked_rows]
    lost, unknown = np.flatnonzero(places < 0), np.flatnonzero(~known.is_known)
    if known.by_id or not len(lost) or not len(unknown):
        return places

    linked = places.copy()
    ranks, X = record.ranks, table.features_for(model)
    counts = np.array([np.bincount(cells, minlength=256)[cells] for cells in ranks])
    weights = np.log(ranks.shape[1] / counts[:, lost]).astype(np.float32)
    least = np.maximum(_LEAST_SHARED_WEIGHT * weights.sum(axis=0), 2 * np.log(len(unknown)))
    n_blocks = -(-len(unknown) * max(len(ranks), len(lost)) // _BLOCK_CELLS)
    for block in np.array_split(unknown, n_blocks):
        later = record.summary.ranks(convert_rows(take_rows(X, block), schema), schema)
        shared = np.zeros((len(lost), len(block)), np.float32)
        _add_shared_weights(ranks[:, lost], weights, later, shared)
        is_better = shared.max(axis=1) > least
        linked[lost[is_better]] = block[shared.argmax(axis=1)[is_better]]
        least = np.maximum(least, shared.max(axis=1))
    return linked if np.mean(linked[lost] >= 0) > _MOST_FALSE_LINKS else places


@kernel
def _add_shared_weights(
    ranks: np.ndarray, weights: np.ndarray, later: np.ndarray, shared: np.ndarray
) -> None:
    for row in range(len(shared)):
        for column in range(len(ranks)):
            rank, weight = ranks[column, row], weights[column, row]
            for other in range(later.shape[1]):
                shared[row, other] += weight * (later[column, other] == rank)


def count_among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Count how often each of the hashes occurs among the others."""
    return pd.Series(others).value_counts().reindex(hashes, fill_value=0).to_numpy()


def _occurs_once(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return count_among(hashes, others) == 1


def _find(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Give the first position of each of the hashes among the others, or −1."""
    distinct, firsts = np.unique(others, return_index=True)
    return np.append(firsts, -1)[pd.Index(distinct).get_indexer(pd.Index(hashes))]
