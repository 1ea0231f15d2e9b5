"""Lists, counts and scores in messages."""

import math
from collections.abc import Sequence
from difflib import get_close_matches


def listed(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(name if len(name) <= 40 else name[:40] + "…" for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def number(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.4f}"


def nearest(name: str, names: Sequence[str]) -> str:
    close = get_close_matches(name, names[:10_000], n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
