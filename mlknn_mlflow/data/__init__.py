"""Load files and named data sets as a Dataset, and split their rows."""

from mlknn_mlflow.data.dataset import Dataset, describe
from mlknn_mlflow.data.later_rows import load_labelled, read_rows
from mlknn_mlflow.data.loading import load_dataset, load_whole
from mlknn_mlflow.data.splits import stratified_folds
from mlknn_mlflow.readers.writing import choose_output
from mlknn_mlflow.schema.rows import take_rows

__all__ = [
    "Dataset",
    "choose_output",
    "describe",
    "load_dataset",
    "load_labelled",
    "load_whole",
    "read_rows",
    "stratified_folds",
    "take_rows",
]
