"""Sixteen clients for a minute against `mlflow models serve`, from a read-only model folder.

    python -m experiments.endpoint_load [--seconds 60] [--clients 16]

Every answer is compared with what a single client got for the same row.
"""

import argparse
import os
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from mlknn_mlflow import MLkNNClassifier, load_dataset, save_model

WIDE = {"scaling": "quantile", "vote_weights": "distance", "blend": 0.8, "cut_for": "micro_f1"}


@contextmanager
def serving(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["mlflow", "models", "serve", "-m", folder, "--env-manager", "local", "-p", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=folder.parent, start_new_session=True, **quiet)
    try:
        for _ in range(600):
            with suppress(requests.ConnectionError):
                requests.get(f"http://127.0.0.1:{port}/health", timeout=60)
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        os.killpg(process.pid, signal.SIGKILL)


def ask(session, address, payload):
    """The answer, or None after an error; and the milliseconds it took."""
    started = time.perf_counter()
    reply = session.post(address, json=payload, timeout=60)
    return reply.json() if reply.ok else None, (time.perf_counter() - started) * 1e3


def keep_asking(address, payloads, expected, first, seconds):
    outcomes, deadline = [], time.monotonic() + seconds
    with requests.Session() as session:
        while time.monotonic() < deadline:
            row = (first + len(outcomes)) % len(payloads)
            answer, milliseconds = ask(session, address, payloads[row])
            outcomes.append((answer is not None and answer == expected[row], milliseconds))
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--clients", type=int, default=16)
    options = parser.parse_args()
    data = load_dataset("yeast")
    payloads = [{"inputs": [row]} for row in data.X_test.tolist()]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        save_model(MLkNNClassifier(**WIDE).fit(data.X, data.Y, data.schema), folder)
        for path in (folder, *folder.rglob("*")):
            path.chmod(path.stat().st_mode & ~0o222)
        with serving(folder) as address, ThreadPoolExecutor(options.clients) as clients:
            with requests.Session() as session:
                expected, alone = zip(*(ask(session, address, p) for p in payloads), strict=True)
            jobs = [
                clients.submit(keep_asking, address, payloads, expected, 50 * n, options.seconds)
                for n in range(options.clients)
            ]
            right, times = zip(*(outcome for job in jobs for outcome in job.result()), strict=True)
    print(f"one client: first request {alone[0]:.1f} ms, median {statistics.median(alone):.1f} ms")
    print(
        f"{options.clients} clients: {len(right):,} requests, {right.count(False)} failed or "
        f"different, median {statistics.median(times):.1f} ms"
    )
    raise SystemExit(not all(right))


if __name__ == "__main__":
    main()
