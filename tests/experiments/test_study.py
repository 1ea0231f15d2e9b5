import mlflow
import pandas as pd
import pooch
import pytest

from experiments.study.__main__ import main
from experiments.study.claims import FAILS, HOLDS, NOISE, Comparison, verdicts
from experiments.study.measurements import METRICS
from experiments.study.uncertainty import Interval, gains, interval

# Zhang and Zhou (2007): ML-kNN on yeast, 10-fold, k = 10.
PUBLISHED = {
    "hamming_loss": (0.194, 0.010),
    "one_error": (0.230, 0.030),
    "coverage": (6.275, 0.240),
    "ranking_loss": (0.167, 0.016),
    "average_precision": (0.765, 0.021),
}


def test_offline_the_study_runs_on_yeast_and_meets_the_published_figures(
    store, monkeypatch, capsys
):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(pooch, "retrieve", offline)
    main(["--repeats", "1"])
    printed = capsys.readouterr().out
    assert "Left out image135" in printed
    assert "Left out scene" in printed

    runs = mlflow.search_runs(search_all_experiments=True).set_index("tags.mlflow.runName")
    assert len(runs) == 1 + 3 * 5
    assert runs.drop("study").filter(like="metrics.test/").notna().sum().tolist() == [15] * 20
    for name, (mean, spread) in PUBLISHED.items():
        measured = runs.loc["yeast euclidean bayes", f"metrics.cv/{name}"]
        assert measured == pytest.approx(mean, abs=spread)
    pictures = [one.path for one in store.list_artifacts(runs.loc["study", "run_id"])]
    assert sum(path.endswith(".png") for path in pictures) == 4


def test_an_interval_allows_for_overlapping_folds():
    # The sd is √(10/9), t is 2.262, and the variance factor 1/10 + 1/9.
    assert interval(pd.Series([2, 4] * 5)) == pytest.approx((1.9044, 3, 4.0956), abs=1e-3)


def test_a_gain_is_a_higher_score_or_a_lower_loss():
    folds = pd.DataFrame(
        {"data": "d", "distance": "euclidean", "postprocessor": name, "fold": fold}
        | dict.fromkeys(METRICS, value)
        for name, values in {"half": (0.4, 0.6), "bayes": (0.5, 0.6)}.items()
        for fold, value in enumerate(values)
    )
    bayes = gains(folds).loc["d", "euclidean", "bayes"]
    assert bayes["micro_f1"].tolist() == pytest.approx([20, 0])
    assert bayes["hamming_loss"].tolist() == pytest.approx([-20, 0])


@pytest.mark.parametrize(
    ("relation", "low", "high", "verdict"),
    [
        ("beats", 1, 2, HOLDS),
        ("beats", -1, 2, NOISE),
        ("beats", -2, -1, FAILS),
        ("is close to", -4, 4, HOLDS),
        ("is close to", 4, 6, NOISE),
        ("is close to", -7, -6, FAILS),
    ],
)
def test_a_comparison_is_decided_by_its_interval(relation, low, high, verdict):
    lead = Interval(low, (low + high) / 2, high)
    assert Comparison(None, relation, None).verdict(lead) == verdict


def test_a_claim_is_as_weak_as_its_weakest_part():
    parts = pd.DataFrame({"claim": list("aabbc"), "verdict": [HOLDS, NOISE, NOISE, FAILS, HOLDS]})
    assert verdicts(parts).tolist() == [NOISE, FAILS, HOLDS]
