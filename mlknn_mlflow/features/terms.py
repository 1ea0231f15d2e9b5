"""A text's terms: its words and pairs of words, and the character n-grams in its words.

A term is known by a 64-bit hash. Models store these, so the hashes must never change.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlknn_mlflow.compiling import kernel, step

_SHORTEST_GRAM, _LONGEST_GRAM = 3, 5
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese, Chinese: by character
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:'[^\W{_UNSPACED}]+)?|[^\w\s.,]")
_SPACE = ord(" ")
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)

Terms = tuple[np.ndarray, np.ndarray]
"""All texts' hashes end to end, and where each text's begin."""


def term_hashes(terms: Sequence[str]) -> np.ndarray:
    """Hash words and pairs of words that are tokenised already."""
    letters, starts = letters_of(terms)
    hashes = np.empty(len(terms), np.uint64)
    _hash_whole(letters, starts, hashes)
    return hashes


def tokenised(values: pd.Series) -> np.ndarray:
    """Each text's tokens, with a space between them."""
    texts = (text.casefold().replace("’", "'") for text in values.fillna("").tolist())
    return np.array([" ".join(_TOKEN.findall(text)) for text in texts], dtype=object)


def letters_of(texts: Sequence[str] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All code points, with a space before and after each text; and where each text begins."""
    whole = " ".join(["", *texts, ""]).encode("utf-32-le", "surrogatepass")
    return np.frombuffer(whole, "<u4"), np.cumsum([1, *(len(text) + 1 for text in texts)])


def _words(letters: np.ndarray, starts: np.ndarray) -> Terms:
    hashes, firsts = np.empty(2 * np.count_nonzero(letters == _SPACE), np.uint64), starts * 0
    _hash_words(letters, starts, hashes, firsts)
    return hashes[: firsts[-1]], firsts


def _characters(letters: np.ndarray, starts: np.ndarray) -> Terms:
    hashes, firsts = (
        np.empty((_LONGEST_GRAM - _SHORTEST_GRAM + 1) * len(letters), np.uint64),
        starts * 0,
    )
    _hash_grams(letters, starts, hashes, firsts)
    return hashes[: firsts[-1]], firsts


FINDERS = _words, _characters


@step
def _hash(letters: np.ndarray, start: int, end: int) -> np.uint64:
    hashed = _FNV_START
    for place in range(start, end):
        hashed = (hashed ^ np.uint64(letters[place])) * _FNV_PRIME
    return hashed


@kernel
def _hash_whole(letters: np.ndarray, starts: np.ndarray, hashes: np.ndarray) -> None:
    for text in range(len(hashes)):
        hashes[text] = _hash(letters, starts[text], starts[text + 1] - 1)


@kernel
def _hash_words(
    letters: np.ndarray, starts: np.ndarray, hashes: np.ndarray, firsts: np.ndarray
) -> None:
    count = 0
    for text in range(len(starts) - 1):
        previous, word = -1, starts[text]
        for end in range(word + 1, starts[text + 1]):
            if letters[end] == _SPACE:
                hashes[count] = _hash(letters, word, end)
                count += 1
                if previous >= 0:
                    hashes[count] = _hash(letters, previous, end)
                    count += 1
                previous, word = word, end + 1
        firsts[text + 1] = count


@kernel
def _hash_grams(
    letters: np.ndarray, starts: np.ndarray, hashes: np.ndarray, firsts: np.ndarray
) -> None:
    """A gram may begin and end with the space around its word."""
    count = 0
    for text in range(len(starts) - 1):
        for start in range(starts[text] - 1, starts[text + 1] - 2):
            for end in range(
                start + _SHORTEST_GRAM, min(start + _LONGEST_GRAM, starts[text + 1]) + 1
            ):
                if letters[end - 2] == _SPACE:
                    break
                hashes[count] = _hash(letters, start, end)
                count += 1
        firsts[text + 1] = count
