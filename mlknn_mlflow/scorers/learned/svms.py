"""A linear SVM for each label, trained on the rows that have it or that shortlist it.

The loss is the squared hinge, and the solver dual coordinate descent (Hsieh et al., 2008). One pass
trains five models together: one without each quarter of the rows, and one on all rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mlknn_mlflow.compiling import kernel, step
from mlknn_mlflow.neighbors.groups import parts_of
from mlknn_mlflow.neighbors.rare_terms import unit_rows
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Scorer, State, Training, require_consistent
from mlknn_mlflow.scorers.learned.shortlist import Evidence, Shortlist
from mlknn_mlflow.threads import run_in_blocks, run_parallel, thread_count

_FOLDS = 4
_PASSES = 4
_C, _FEW_ROWS = 2.0, 5
_SMALLEST_WEIGHT = 0.03
_BIAS = 0.5  # This is the value of the constant feature that is added to rows of length 1.


@dataclass(frozen=True)
class LabelSvms(Scorer[np.ndarray]):
    """The SVMs of all labels. They score a shortlist, and give a matrix of the same shape."""

    shortlist: Shortlist

    role = "svms"
    is_cached = True

    @property
    def inputs(self) -> tuple[Scorer, ...]:
        return (self.shortlist,)

    def fit(self, training: Training, shortlist: Evidence) -> State:
        listed, rows = shortlist.labels, _with_bias(training.rows)
        n_rows, n_labels = training.labels.shape
        examples = _examples(shortlist, training.labels)
        folds = parts_of(training.groups, n_rows, _FOLDS).astype(np.int8)
        # C falls with the square root of a label's rows, or their losses would outweigh the
        # penalty.
        penalties = np.sqrt(1 + training.labels.sum(axis=0) / _FEW_ROWS) / (2 * _C)
        margins = np.zeros(listed.size + 1, np.float32)

        def train(labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
            weights, found = np.zeros((rows.shape[1], _FOLDS + 1), np.float32), []
            columns, values = np.empty(rows.shape[1], np.int32), np.empty(rows.shape[1], np.float32)
            for label in labels:
                span = slice(*examples.indptr[label : label + 2])
                members = examples.indices[span]
                duals = np.zeros((len(members), _FOLDS + 1))
                of_label = members, examples.data[span], folds, penalties[label]
                count = _train(
                    (rows.indptr, rows.indices, rows.data),
                    of_label,
                    duals,
                    weights,
                    margins,
                    (columns, values),
                )
                found.append((columns[:count].copy(), values[:count].copy()))
            return found

        batches = np.array_split(np.arange(n_labels), min(n_labels, 16 * thread_count()))
        columns, values = zip(
            *(each for batch in run_parallel(train, batches) for each in batch), strict=True
        )
        parts = np.concatenate(values), np.concatenate(columns), np.cumsum([0, *map(len, columns)])
        weights = sparse.csr_matrix(parts, shape=(n_labels, rows.shape[1])).T.tocsr()
        return {"weights": weights, "_out_of_sample": margins[:-1].reshape(listed.shape)}

    def restore(self, stored: State, training: Training) -> State:
        require_consistent(
            stored["weights"].shape == (training.rows.shape[1] + 1, training.n_labels), "SVMs"
        )
        return stored

    def out_of_sample(self, state: State, training: Training, shortlist: Evidence) -> np.ndarray:
        state = state if "_out_of_sample" in state else self.fit(training, shortlist)
        return state["_out_of_sample"]

    def score(self, state: State, rows: Matrix, shortlist: Evidence) -> np.ndarray:
        listed, weights, rows = shortlist.labels, state["weights"], _with_bias(rows)
        margins = np.empty(listed.shape, np.float32)

        def fill(block: slice) -> None:
            _score(
                (rows.indptr[block.start : block.stop + 1], rows.indices, rows.data),
                (weights.indptr, weights.indices, weights.data),
                listed[block],
                np.zeros(weights.shape[1], np.float32),
                margins[block],
            )

        run_in_blocks(fill, len(listed), 1e-4)
        return margins


def _with_bias(rows: Matrix) -> sparse.csr_matrix:
    """Scale the rows to length 1, and add the constant feature as the last column."""
    unit = unit_rows(rows)
    (n_rows, width), ends = unit.shape, unit.indptr[1:]
    parts = np.insert(unit.data, ends, _BIAS), np.insert(unit.indices, ends, width)
    return sparse.csr_matrix((*parts, unit.indptr + np.arange(n_rows + 1)), (n_rows, width + 1))


def _examples(shortlist: Evidence, truth: sparse.csr_array) -> sparse.csc_array:
    """List the training examples of each label, in a shuffled order.

    An entry is twice the pair's position in the shortlist, plus 1 if the row has the label. A true
    label that is not on the shortlist gets a position past the end.
    """
    candidates = shortlist.candidates(truth.shape[1])
    size = len(candidates.labels)
    parts = 2 * (np.arange(size) - size), candidates.labels, candidates.starts
    pairs = sparse.csr_array(parts, shape=truth.shape) + truth
    order = np.random.default_rng(0).permutation(truth.shape[0])
    shuffled = pairs[order].tocsc()
    parts = shuffled.data + 2 * size, order[shuffled.indices], shuffled.indptr
    return sparse.csc_array(parts, shape=truth.shape)


@step
def _margins(rows: tuple, row: int, weights: np.ndarray) -> tuple:
    starts, columns, values = rows
    a = b = c = d = e = np.float32(0)
    for place in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        column_weights, value = weights[np.uint32(columns[place])], values[place]
        a, b, c = (
            a + column_weights[0] * value,
            b + column_weights[1] * value,
            c + column_weights[2] * value,
        )
        d, e = d + column_weights[3] * value, e + column_weights[4] * value
    return a, b, c, d, e


@step
def _move(
    duals: np.ndarray, model: int, fold: int, sign: int, margin: float, penalty: float
) -> np.float32:
    """Take one coordinate step, and return the multiple of the row to add to the weights."""
    slope = sign * margin - 1 + duals[model] * penalty
    change = 0.0 if model == fold else max(-slope / (1 + _BIAS**2 + penalty), -duals[model])
    duals[model] += change
    return np.float32(sign * change)


@kernel
def _train(
    rows: tuple,
    examples: tuple,
    duals: np.ndarray,
    weights: np.ndarray,
    margins: np.ndarray,
    kept: tuple,
) -> int:
    """Train one label's models. `kept` receives the larger weights, and `weights` is zeroed."""
    starts, columns, values = rows
    members, entries, folds, penalty = examples
    for _ in range(_PASSES):
        for member, row in enumerate(members):
            now, sign, column_weights, fold = (
                _margins(rows, row, weights),
                entries[member] % 2 * 2 - 1,
                duals[member],
                folds[row],
            )
            a, b = (
                _move(column_weights, 0, fold, sign, now[0], penalty),
                _move(column_weights, 1, fold, sign, now[1], penalty),
            )
            c, d = (
                _move(column_weights, 2, fold, sign, now[2], penalty),
                _move(column_weights, 3, fold, sign, now[3], penalty),
            )
            e = _move(column_weights, 4, fold, sign, now[4], penalty)
            if a or b or c or d or e:
                for place in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                    changed, value = weights[np.uint32(columns[place])], values[place]
                    changed[0] += a * value
                    changed[1] += b * value
                    changed[2] += c * value
                    changed[3] += d * value
                    changed[4] += e * value
    for member, row in enumerate(members):
        margins[entries[member] // 2] = _margins(rows, row, weights)[folds[row]]
    count = 0
    for row in members:
        for column in columns[starts[row] : starts[row + 1]]:
            column_weights = weights[np.uint32(column)]
            if abs(column_weights[_FOLDS]) >= _SMALLEST_WEIGHT:
                kept[0][count], kept[1][count] = column, column_weights[_FOLDS]
                count += 1
            column_weights[0] = column_weights[1] = column_weights[2] = column_weights[
                3
            ] = column_weights[4] = 0
    return count


@kernel
def _score(
    rows: tuple, weights: tuple, listed: np.ndarray, sums: np.ndarray, margins: np.ndarray
) -> None:
    starts, columns, values = rows
    column_starts, labels, sizes = weights
    for row in range(len(listed)):
        for label in listed[row]:  # The sums of other labels are never read.
            sums[label] = 0
        for place in range(starts[row], starts[row + 1]):
            column, value = columns[place], values[place]
            for at in range(np.uint64(column_starts[column]), np.uint64(column_starts[column + 1])):
                sums[np.uint32(labels[at])] += value * sizes[at]
        for rank, label in enumerate(listed[row]):
            margins[row, rank] = sums[label]
