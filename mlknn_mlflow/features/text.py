"""Text as tf-idf of its words and word pairs, and perhaps of the character n-grams in its words.

A term is known by a 64-bit hash. Models store these, so the hashes must never change.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.compiling import kernel, step
from mlknn_mlflow.features.magnitudes import with_values
from mlknn_mlflow.schema.rows import to_unit_length

_MAX_TERMS = 100_000
_LONGEST_SHORT_TEXT = 500  # characters on average; longer texts have words enough
_SHORTEST_GRAM, _LONGEST_GRAM = 3, 5
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese, Chinese: by character
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:'[^\W{_UNSPACED}]+)?|[^\w\s.,]")
_SPACE = ord(" ")
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)

Terms = tuple[np.ndarray, np.ndarray]
"""All texts' hashes end to end, and where each text's begin."""


def inverse_frequency(counts: sparse.csr_matrix) -> np.ndarray:
    rows_with = np.bincount(counts.indices, minlength=counts.shape[1])
    return np.log((1 + counts.shape[0]) / (1 + rows_with)) + 1


def tf_idf(counts: sparse.csr_matrix, idf: np.ndarray) -> sparse.csr_matrix:
    """Damp repeats, stress rare columns, and bring each row to unit length."""
    values = np.sign(counts.data) * np.log1p(np.abs(counts.data)) * idf[counts.indices]
    return with_values(counts, to_unit_length(values, counts.indptr))


def learn_text(
    texts: np.ndarray, with_characters: bool
) -> tuple[dict[str, Any], sparse.csr_matrix]:
    """Give a vocabulary for each kind of term, and the tokenised texts encoded by them."""
    letters, starts = _letters(texts)
    is_short = len(letters) <= _LONGEST_SHORT_TEXT * len(texts)
    vocabularies, blocks = [], []
    for find in _FINDERS[: 2 if with_characters and is_short else 1]:
        hashes, firsts = find(letters, starts)
        columns, distinct = pd.factorize(hashes if len(hashes) else np.zeros(1, np.uint64))
        counts = _counts(columns[: len(hashes)], firsts, len(distinct))
        idf = inverse_frequency(counts)
        # A term of a single row links no two rows.
        shared = max(1, np.count_nonzero(np.bincount(counts.indices) > 1))
        kept = np.sort(np.lexsort((distinct, idf))[: min(shared, _MAX_TERMS)])
        vocabularies.append({"hashes": distinct[kept], "idf": idf[kept]})
        blocks.append(tf_idf(counts[:, kept], idf[kept]))
    return {"vocabularies": vocabularies}, _joined(blocks)


def text_encoder(learned: dict[str, Any]) -> Callable[[np.ndarray], sparse.csr_matrix]:
    known = [(pd.Index(each["hashes"]), each["idf"]) for each in learned["vocabularies"]]

    def encode(texts: np.ndarray) -> sparse.csr_matrix:
        letters, blocks = _letters(texts), []
        for find, (terms, idf) in zip(_FINDERS, known, strict=False):
            hashes, firsts = find(*letters)
            blocks.append(tf_idf(_counts(terms.get_indexer(hashes), firsts, len(terms)), idf))
        return _joined(blocks)

    return encode


def term_hashes(terms: Sequence[str]) -> np.ndarray:
    """Hash words and pairs of words that are tokenised already."""
    letters, starts = _letters(terms)
    hashes = np.empty(len(terms), np.uint64)
    _hash_whole(letters, starts, hashes)
    return hashes


def tokenised(values: pd.Series) -> np.ndarray:
    """Each text's tokens, with a space between them."""
    texts = (text.casefold().replace("’", "'") for text in values.fillna("").tolist())
    return np.array([" ".join(_TOKEN.findall(text)) for text in texts], dtype=object)


def _letters(texts: Sequence[str] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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


_FINDERS = _words, _characters


def _counts(columns: np.ndarray, firsts: np.ndarray, width: int) -> sparse.csr_matrix:
    """A column of −1 stands for an unknown term."""
    places = np.flatnonzero(columns >= 0)
    parts = np.ones(len(places)), columns[places], np.searchsorted(places, firsts)
    counts = sparse.csr_matrix(parts, shape=(len(firsts) - 1, width))
    counts.sum_duplicates()
    return counts


def _joined(blocks: list[sparse.csr_matrix]) -> sparse.csr_matrix:
    return sparse.hstack(blocks, format="csr") / len(blocks) ** 0.5 if blocks[1:] else blocks[0]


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
