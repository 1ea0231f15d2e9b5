"""Run the benchmarks, and print their tables.

python -m experiments.benchmark [SECTION ...] [--threads 2 1]
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from experiments.benchmark.measuring import HEADER

PROJECT = Path(__file__).parents[2]
SECTIONS = ["search", "library", "tuning", "interfaces", "loading"]


def run_section(section, threads):
    """In a process of its own, held to so many cores, in an empty folder with its own store."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    env.pop("MLFLOW_TRACKING_URI", None)
    env |= {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": str(PROJECT)}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    cores = sorted(os.sched_getaffinity(0))[:threads]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", "experiments.benchmark", section, "--here"],
            cwd=folder,
            env=env,
            check=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=SECTIONS)
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 1])
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for section in options.sections:
        if options.here:
            for line in importlib.import_module(f"experiments.benchmark.{section}").rows():
                print(line, flush=True)
            continue
        for threads in options.threads:
            print(f"\n{section.capitalize()}, on {threads} of the cores\n\n{HEADER}", flush=True)
            run_section(section, threads)


if __name__ == "__main__":
    main()
