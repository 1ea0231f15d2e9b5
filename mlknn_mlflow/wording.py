"""Lists, counts, scores and users' text, as they appear in messages and reports."""

import math
import re
from collections.abc import Sequence
from difflib import get_close_matches

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]")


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


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def shortened(text: str, most: int) -> str:
    """Shorten text in the middle, because long names usually differ at the start or at the end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
