"""Time and peak memory of a call or a command, and one row of the table."""

import ctypes
import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

HEADER = """| work | ours | MB | peer | its time | MB | speed-up | goal |
|---|--:|--:|---|--:|--:|--:|--:|"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float | None = None
    result: Any = None

    def cells(self):
        took = f"{self.seconds:,.2f} s" if self.seconds >= 1 else f"{self.seconds * 1e3:.3g} ms"
        return [took, "" if self.megabytes is None else f"{self.megabytes:,.0f}"]


def _kilobytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(call, fresh=True):
    """The memory is what the call adds to this process at its peak."""
    if fresh:  # freed memory that the process still holds would hide what the call needs
        ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, started = _kilobytes("VmRSS"), time.perf_counter()
    result = call()
    seconds = time.perf_counter() - started
    return Cost(seconds, max(0, _kilobytes("VmHWM") - before) / 1e3, result)


def measure_command(*command, env=None):
    """The memory is the whole process's peak."""
    started = time.perf_counter()
    process = subprocess.Popen(
        ["/usr/bin/time", "-f", "%M", *map(str, command)],
        env=os.environ | (env or {}),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    errors = process.communicate()[1]
    if process.returncode:
        raise RuntimeError(errors)
    return Cost(time.perf_counter() - started, int(errors.split()[-1]) / 1e3)


def in_turns(*calls, turns=5, seconds=3.0):
    """Each call's best time and largest memory. Taking turns spreads any noise over all."""
    costs = [[] for _ in calls]
    while not costs[0] or (
        len(costs[0]) < turns and sum(c.seconds for r in costs for c in r) < seconds
    ):
        for runs, call in zip(costs, calls, strict=True):
            time.sleep(0.05)  # lets the idle threads of the previous library stop spinning
            runs.append(measure(call, fresh=not runs))
    return [
        Cost(min(c.seconds for c in runs), max(c.megabytes for c in runs), runs[0].result)
        for runs in costs
    ]


def row(work, ours, peer_name, peer, goal=None):
    ratio = peer.seconds / ours.seconds
    verdict = "" if goal is None else f"{goal:.2g}×" if ratio >= goal else f"**missed** {goal:.2g}×"
    shown = f"{ratio:.2f}×" if ratio < 10 else f"{ratio:,.0f}×"
    return "| " + " | ".join([work, *ours.cells(), peer_name, *peer.cells(), shown, verdict]) + " |"
