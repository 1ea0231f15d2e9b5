"""Small tables and real processes, for tests all over the package."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import requests

PROJECT = Path(__file__).parent.parent
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TAGS = np.array(["sea", "C++", "café", "山"])


def numeric_table(rows=200, seed=0):
    """Six features, of which four each tell of one tag."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 6))
    Y = X[:, :4] + 0.4 * random.normal(size=(rows, 4)) > 0.3
    table = pd.DataFrame(X.round(4), columns=list("abcdef"))
    return table.assign(tags=["|".join(TAGS[row]) for row in Y])


def mixed_table(rows=160, seed=0):
    """Every kind of column, with gaps; the tags follow the text, the colour and the vector."""
    random = np.random.default_rng(seed)
    Y = random.random((rows, 4)) < 0.4
    filler = random.choice(["we saw", "they liked", "nobody expected", "I drew"], rows)
    table = pd.DataFrame(
        {
            "id": [f"r{row:04}" for row in range(rows)],
            "note": [
                f"{start} the {'waves and a boat' if sea else 'road and a car'} today"
                for start, sea in zip(filler, Y[:, 0], strict=True)
            ],
            "colour": np.where(Y[:, 1], "red", random.choice(["blue", "green"], rows)),
            "vector": list((Y[:, 2:3] + random.normal(0, 0.2, (rows, 3))).round(3)),
            "price": (100 + 40 * Y[:, 3] + random.normal(0, 8, rows)).round(2),
            "new": random.random(rows) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 99, rows), "D"),
            "tags": ["|".join(TAGS[row]) for row in Y],
        }
    )
    table.loc[::17, "price"] = np.nan
    table.loc[::23, "colour"] = None
    return table


def mlknn(*arguments, status=0):
    """Run the command in a process of its own."""
    command = [sys.executable, "-m", "mlknn_mlflow", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == status, done.stderr
    return done


def children(client, run_id):
    """A search's trials, in order."""
    experiment = client.get_run(run_id).info.experiment_id
    runs = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{run_id}'")
    return sorted(runs, key=lambda run: int(run.data.tags["trial"]))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def server(*arguments, port=None, env=None):
    """Run `mlflow ARGUMENTS` on loopback, and give its address once it answers."""
    port = port or free_port()
    command = ["mlflow", *map(str, arguments), "--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen(command, start_new_session=True, env=os.environ | (env or {}))
    address = f"http://127.0.0.1:{port}"
    try:
        deadline = time.monotonic() + 240
        while not _is_up(address):
            assert process.poll() is None, "the server stopped"
            assert time.monotonic() < deadline, "the server did not start"
            time.sleep(0.2)
        yield address
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_up(address):
    with suppress(requests.ConnectionError):
        return requests.get(f"{address}/health", timeout=60).ok
    return False


@contextmanager
def postgres():
    """Run PostgreSQL on loopback, and give the URI of an empty database."""
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def control(*arguments):
            command = ["pg_ctl", "--silent", "-D", "data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder)

        control("initdb", "-o", "-A trust -U mlflow --no-sync")
        control("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        try:
            yield f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"
        finally:
            control("stop", "-m", "immediate")


def answers_of(model, X):
    """Whether each label is chosen, its decision value and its probability, as matrices."""
    candidates, *values = model.predictions(X)
    return [candidates.as_matrix(part) for part in values]


def write_album(folder, count, seed=0):
    """Small photographs of a red or blue thing that is round or square, and their table."""
    from PIL import Image, ImageDraw

    random, rows = np.random.default_rng(seed), []
    folder.mkdir(exist_ok=True)
    for number in range(count):
        colour, shape = ("red", "blue")[number % 2], ("round", "square")[number // 2 % 2]
        image, (x, y) = Image.new("RGB", (96, 96), "white"), random.integers(4, 30, 2)
        draw, size = ImageDraw.Draw(image), random.integers(40, 64)
        (draw.ellipse if shape == "round" else draw.rectangle)([x, y, x + size, y + size], colour)
        image.save(folder / f"{number}.jpg")
        rows.append({"photo": f"{number}.jpg", "tags": f"{colour}|{shape}"})
    return pd.DataFrame(rows)
