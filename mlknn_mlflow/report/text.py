"""Users' text, made fit to show."""

import re

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def shortened(text: str, most: int) -> str:
    """Long names tend to differ at either end, so the middle goes."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
