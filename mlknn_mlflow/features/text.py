"""Text as the tf-idf of its terms: words, pairs of words and character n-grams."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.compiling import kernel, step
from mlknn_mlflow.features.magnitudes import with_values
from mlknn_mlflow.schema.rows import to_unit_length

_SHORTEST_GRAM, _LONGEST_GRAM = 3, 5
# Thai, Japanese and Chinese are written without spaces, so each character is a token.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:'[^\W{_UNSPACED}]+)?|[^\w\s.,]")
_SPACE = ord(" ")
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)

Terms = tuple[np.ndarray, np.ndarray]
"""The term hashes of all texts in one array, and the position at which each text begins."""

_MAX_TERMS = 100_000
# Texts with a higher mean length in characters have enough words, and need no n-grams.
_LONGEST_SHORT_TEXT = 500
# An unknown term counts as this much rarer than the rarest known term, in idf units.
_UNKNOWN = 3.0
# A word with a typing mistake keeps a larger share of known n-grams than this.
_FEW_KNOWN_GRAMS = 0.25
_PUNCTUATION = [*string.punctuation, *(f"{mark} {mark}" for mark in string.punctuation)]


def term_hashes(terms: Sequence[str]) -> np.ndarray:
    """Hash the words and the pairs of words of texts that are already tokenised."""
    letters, starts = letters_of(terms)
    hashes = np.empty(len(terms), np.uint64)
    _hash_whole(letters, starts, hashes)
    return hashes


def tokenised(values: pd.Series) -> np.ndarray:
    """Return each text as its tokens, separated by spaces."""
    texts = (text.casefold().replace("’", "'") for text in values.fillna("").tolist())
    return np.array([" ".join(_TOKEN.findall(text)) for text in texts], dtype=object)


def letters_of(texts: Sequence[str] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the code points of all texts, with spaces around each, and where each text begins."""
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
    """Hash the character n-grams of each word. An n-gram may include the spaces around the word."""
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


def inverse_frequency(counts: sparse.csr_matrix) -> np.ndarray:
    rows_with = np.bincount(counts.indices, minlength=counts.shape[1])
    return np.log((1 + counts.shape[0]) / (1 + rows_with)) + 1


def tf_idf(counts: sparse.csr_matrix, idf: np.ndarray) -> sparse.csr_matrix:
    """Weight term counts by sublinear tf-idf, and scale each row to unit length."""
    values = np.sign(counts.data) * np.log1p(np.abs(counts.data)) * idf[counts.indices]
    return with_values(counts, to_unit_length(values, counts.indptr))


def learn_text(
    texts: np.ndarray, with_characters: bool
) -> tuple[dict[str, Any], sparse.csr_matrix]:
    """Learn a vocabulary for each kind of term, and return them with the encoded texts."""
    letters, starts = letters_of(texts)
    is_short = len(letters) <= _LONGEST_SHORT_TEXT * len(texts)
    vocabularies, blocks = [], []
    for find in FINDERS[: 2 if with_characters and is_short else 1]:
        hashes, firsts = find(letters, starts)
        columns, distinct = pd.factorize(hashes if len(hashes) else np.zeros(1, np.uint64))
        counts = _counts(columns[: len(hashes)], firsts, len(distinct))
        idf = inverse_frequency(counts)
        # A term that occurs in only one row cannot make two rows similar.
        shared = max(1, np.count_nonzero(np.bincount(counts.indices) > 1))
        kept = np.sort(np.lexsort((distinct, idf))[: min(shared, _MAX_TERMS)])
        vocabulary = {"hashes": distinct[kept], "idf": idf[kept]}
        vocabularies.append(vocabulary | {"surprise": _leave_one_out_surprise(counts, kept, idf)})
        blocks.append(tf_idf(counts[:, kept], idf[kept]))
    return {"vocabularies": vocabularies}, _joined(blocks)


class TextEncoder:
    """Encode tokenised texts with the vocabularies that `learn_text` found."""

    def __init__(self, learned: dict[str, Any]) -> None:
        self._vocabularies = learned["vocabularies"]
        self._terms = [pd.Index(each["hashes"]) for each in self._vocabularies]
        self._is_word = np.zeros(sum(map(len, self._terms)))
        self._is_word[: len(self._terms[0])] = ~self._terms[0].isin(term_hashes(_PUNCTUATION))

    def __call__(self, texts: np.ndarray) -> sparse.csr_matrix:
        pairs = zip(self._vocabularies, self._looked_up(texts), strict=True)
        return _joined(
            [tf_idf(_counts(*terms, len(each["idf"])), each["idf"]) for each, terms in pairs]
        )

    def surprise(self, texts: np.ndarray) -> list[np.ndarray]:
        """Return each text's mean idf for each kind of term. Unknown terms count as the rarest."""
        return [
            _mean_by_text(np.append(each["idf"], each["idf"].max() + _UNKNOWN)[columns], firsts)
            for each, (columns, firsts) in zip(
                self._vocabularies, self._looked_up(texts), strict=True
            )
            if "surprise" in each  # Models from before format 4 do not have this entry.
        ]

    def are_blank(self, texts: np.ndarray, encoded: sparse.csr_matrix) -> np.ndarray:
        """Mark the texts that have no known word and hardly any known n-gram."""
        is_blank = encoded @ self._is_word == 0
        if len(self._terms) > 1 and is_blank.any():
            columns, firsts = self._looked_up(texts[is_blank])[1]
            is_blank[is_blank] = _mean_by_text(columns >= 0, firsts) < _FEW_KNOWN_GRAMS
        return is_blank

    def most_important_words(self, tokens: list[str], most: int) -> list[str]:
        """Return the distinct tokens with the highest tf-idf, the highest first."""
        counts = Counter(tokens)
        words, columns = list(counts), self._terms[0].get_indexer(term_hashes(list(counts)))
        weights = np.append(self._vocabularies[0]["idf"], 0)[columns] * np.log1p([*counts.values()])
        return [words[at] for at in np.argsort(-weights, kind="stable")[:most]]

    def _looked_up(self, texts: np.ndarray) -> list[Terms]:
        """Replace each term's hash with its column, or with −1 if the term is unknown."""
        letters = letters_of(texts)
        found = (find(*letters) for find in FINDERS)
        return [
            (terms.get_indexer(hashes), firsts)
            for terms, (hashes, firsts) in zip(self._terms, found, strict=False)
        ]


def _leave_one_out_surprise(
    counts: sparse.csr_matrix, kept: np.ndarray, idf: np.ndarray
) -> np.ndarray:
    """Compute each training text's mean idf as if the text had been left out of the vocabulary."""
    others = np.maximum(np.bincount(counts.indices, minlength=len(idf))[kept] - 1, 0)
    unknown = idf[kept].max() + _UNKNOWN
    rarity = np.full(len(idf), unknown)
    rarity[kept] = np.where(others > 1, np.log((1 + counts.shape[0]) / (1 + others)) + 1, unknown)
    return (counts @ rarity / np.maximum(counts @ np.ones(len(idf)), 1)).astype(np.float32)


def _mean_by_text(values: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    return np.diff(np.append(0, values.cumsum())[firsts]) / np.maximum(np.diff(firsts), 1)


def _counts(columns: np.ndarray, firsts: np.ndarray, width: int) -> sparse.csr_matrix:
    """Build the sparse matrix of term counts. The column −1 stands for an unknown term."""
    places = np.flatnonzero(columns >= 0)
    parts = np.ones(len(places)), columns[places], np.searchsorted(places, firsts)
    counts = sparse.csr_matrix(parts, shape=(len(firsts) - 1, width))
    counts.sum_duplicates()
    return counts


def _joined(blocks: list[sparse.csr_matrix]) -> sparse.csr_matrix:
    return sparse.hstack(blocks, format="csr") / len(blocks) ** 0.5 if blocks[1:] else blocks[0]
