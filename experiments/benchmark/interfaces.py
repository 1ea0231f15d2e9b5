"""The endpoint, the command line and `mlflow run`, as users call them."""

import statistics
import sys
from functools import partial
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import requests
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

from experiments.benchmark.measuring import Cost, in_turns, measure_command, row
from experiments.endpoint_load import ask, serving
from mlknn_mlflow import MLkNNClassifier, load_dataset, save_model

PROJECT = Path(__file__).parents[2]
NOTHING = """import mlflow
def predict(model_input):
    return [0]
mlflow.models.set_model(predict)
"""


def best(*command, runs=3):
    return min((measure_command(*command) for _ in range(runs)), key=lambda cost: cost.seconds)


def median_request(folder, payloads):
    with serving(Path(folder).absolute()) as address, requests.Session() as session:
        answers, times = zip(*(ask(session, address, each) for each in payloads), strict=True)
    assert None not in answers
    return Cost(statistics.median(times[20:]) / 1e3)


def endpoint_rows():
    Path("nothing.py").write_text(NOTHING)
    mlflow.pyfunc.save_model("nothing", python_model="nothing.py", pip_requirements=[])
    for name in ("yeast", "bibtex"):
        data = load_dataset(name)
        X = data.X.toarray() if sparse.issparse(data.X) else data.X
        table = pd.DataFrame(X, columns=data.feature_names)
        save_model(MLkNNClassifier().fit(data.X, data.Y, data.schema), name)
        peer = KNeighborsClassifier(10).fit(table, data.Y)
        signature = mlflow.models.infer_signature(table[:5], peer.predict(table[:5]))
        options = {"serialization_format": "cloudpickle", "pip_requirements": []}
        mlflow.sklearn.save_model(peer, f"{name}-peer", signature=signature, **options)

        payloads = [
            {"dataframe_split": {"columns": data.feature_names, "data": [values]}}
            for values in X[:200].tolist()
        ]
        ours, work = median_request(name, payloads), f"one row over HTTP, {X.shape[1]:,} features"
        yield row(
            work, ours, "a pyfunc that does nothing", median_request("nothing", payloads), 1 / 1.5
        )
        yield row(work, ours, "mlflow.sklearn", median_request(f"{name}-peer", payloads[:50]), 3)


def predict_rows():
    data, random = load_dataset("yeast"), np.random.default_rng(0)
    model = mlflow.pyfunc.load_model("yeast").get_raw_model()

    def predict(X, name):
        write = pyarrow.csv.write_csv if name.endswith("csv") else pyarrow.parquet.write_table
        write(pa.table(list(X.T), names=data.feature_names), name)
        return best("mlknn", "predict", "yeast", name, "--output", "out.csv", runs=2)

    start_up = predict(data.X_test[:3], "rows.csv").seconds
    for count, form in ((250_000, "csv"), (1_000_000, "csv"), (1_000_000, "parquet")):
        X = (random.choice(data.X_test, count) + random.normal(0, 0.01, (count, 103))).round(4)
        ours, read = predict(X, f"rows.{form}"), getattr(pd, f"read_{form}")
        calls = partial(model.predict, X), partial(read, f"rows.{form}")
        estimator, reading = in_turns(*calls, turns=2, seconds=60)
        given = pd.read_csv("out.csv", keep_default_na=False)["labels"].str.count("Class")
        np.testing.assert_array_equal(given, estimator.result.sum(axis=1))
        allowed = Cost(1.3 * estimator.seconds + reading.seconds, estimator.megabytes)
        name = f"1.3 × the estimator's {estimator.seconds:.1f} s + reading"
        work, goal = f"`mlknn predict`, {count:,} rows of {form}", 1 if count > 5e5 else None
        yield row(work, ours, name, allowed, goal)
        if goal:
            running = Cost(ours.seconds - start_up)
            yield row(f"the same without its {start_up:.1f} s of start-up", running, "", allowed)


def start_up_rows():
    peer = best(sys.executable, "-c", "import mlflow")
    yield row("`mlknn --help`", best("mlknn", "--help"), "import mlflow", peer, 3)
    ours = best(sys.executable, "-c", "import mlknn_mlflow")
    yield row("`import mlknn_mlflow`", ours, "import mlflow", peer, 3)

    table = pd.DataFrame(load_dataset("yeast").X[:300]).add_prefix("f")
    table.assign(tags=np.where(table["f0"] > 0, "a|b", "a")).to_csv("small.csv", index=False)
    table[:3].to_csv("three.csv", index=False)
    measure_command("mlknn", "tune", "small.csv", "--labels", "tags", "--trials", 5)
    mlflow.artifacts.download_artifacts("models:/mlknn-small/1", dst_path="small")
    for model in ("small", "models:/mlknn-small@champion"):
        ours = best("mlknn", "predict", model, "three.csv")
        yield row(f"`mlknn predict {model}`, three rows", ours, "import mlflow", peer, 1 / 1.5)
    ours = best("sh", "-c", "! mlknn tune small.csv --labels tag")
    yield row("a mistyped `--labels`", ours, "import mlflow", peer, 1)

    cold = {"NUMBA_CACHE_DIR": str(Path("kernels").absolute())}
    run = partial(measure_command, "mlflow", "run", PROJECT, "--env-manager", "local", env=cold)
    first, second = run(), run()
    name = f"the second run's {second.seconds:.1f} s + 15 s"
    yield row("first `mlflow run .`", first, name, second._replace(seconds=second.seconds + 15), 1)


def rows():
    yield from endpoint_rows()
    yield from predict_rows()
    yield from start_up_rows()
