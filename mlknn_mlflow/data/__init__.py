"""Files and named sets to a Dataset; splits; statistics."""

from mlknn_mlflow.data.dataset import Dataset, take_rows
from mlknn_mlflow.data.loading import load_dataset
from mlknn_mlflow.data.splits import stratified_folds

__all__ = ["Dataset", "load_dataset", "stratified_folds", "take_rows"]
