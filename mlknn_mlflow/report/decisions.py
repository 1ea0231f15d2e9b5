"""The sections on acting on a model: which threshold to take, and which labels to look at again."""

import numpy as np

from mlknn_mlflow.metrics import Evaluation
from mlknn_mlflow.model.label_issues import doubtful_cells
from mlknn_mlflow.report.page import HtmlTable, Section
from mlknn_mlflow.wording import counted

_THRESHOLDS = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95
_DOUBTFUL = 0.9
_MOST_CANDIDATES = 1_000_000


def threshold_section(evaluation: Evaluation) -> Section:
    candidates, own, _, chances = evaluation.predictions
    choices = {"the model's own": own} | {f"{at:g}": np.asarray(chances) > at for at in _THRESHOLDS}
    rows = []
    for name, chosen in choices.items():
        hits, count = np.count_nonzero(chosen & evaluation.is_true), np.count_nonzero(chosen)
        handled = len(np.unique(candidates.rows[chosen])) / evaluation.n_rows
        rows.append(
            (name, hits / count if count else np.nan, hits / max(evaluation.truth.nnz, 1), handled)
        )
    explanation = (
        "On the test rows, if only the labels likelier than this were applied. A row is handled if "
        "it gets a label. For a precision that holds on new rows, search with --min-precision."
    )
    table = HtmlTable(("threshold", "precision", "recall", "share of rows handled"), rows)
    return Section("What would another threshold give?", explanation, [table])


def doubts_section(own: Evaluation) -> Section:
    """`own` is of the training rows, each scored without itself."""
    own = own.sample(_MOST_CANDIDATES)
    wrong = doubtful_cells([own], _DOUBTFUL)["given"].to_numpy() == 1
    explanation = (
        f"Of the {counted(own.truth.nnz, 'label')} on {counted(own.n_rows, 'training row')}, "
        f"{wrong.sum():,} have a probability under 0.1, judging by the other rows. Another "
        f"{(~wrong).sum():,} are not given, but have a probability over 0.9. Not all of these are "
        "mistakes: a rare or hard label is unlikely anywhere. The command mlknn audit lists them, "
        "and milder doubts too."
    )
    return Section("How many labels seem wrong?", explanation)
