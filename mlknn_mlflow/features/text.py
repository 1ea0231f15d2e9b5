"""Text as tf-idf of its terms."""

import string
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.features.magnitudes import with_values
from mlknn_mlflow.features.terms import FINDERS, Terms, letters_of, term_hashes
from mlknn_mlflow.schema.rows import to_unit_length

_MAX_TERMS = 100_000
_LONGEST_SHORT_TEXT = 500  # characters on average; longer texts have words enough
_UNKNOWN = 3.0  # how much rarer than the rarest known term, in idf
_FEW_KNOWN_GRAMS = 0.25  # a word with a typing mistake keeps more
_PUNCTUATION = [*string.punctuation, *(f"{mark} {mark}" for mark in string.punctuation)]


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
    letters, starts = letters_of(texts)
    is_short = len(letters) <= _LONGEST_SHORT_TEXT * len(texts)
    vocabularies, blocks = [], []
    for find in FINDERS[: 2 if with_characters and is_short else 1]:
        hashes, firsts = find(letters, starts)
        columns, distinct = pd.factorize(hashes if len(hashes) else np.zeros(1, np.uint64))
        counts = _counts(columns[: len(hashes)], firsts, len(distinct))
        idf = inverse_frequency(counts)
        # A term of a single row links no two rows.
        shared = max(1, np.count_nonzero(np.bincount(counts.indices) > 1))
        kept = np.sort(np.lexsort((distinct, idf))[: min(shared, _MAX_TERMS)])
        vocabulary = {"hashes": distinct[kept], "idf": idf[kept]}
        vocabularies.append(vocabulary | {"surprise": _own_surprise(counts, kept, idf)})
        blocks.append(tf_idf(counts[:, kept], idf[kept]))
    return {"vocabularies": vocabularies}, _joined(blocks)


class TextEncoder:
    """Encodes tokenised texts by what `learn_text` found."""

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
        """For each kind of term, each text's mean idf. An unknown term counts as rarer than any."""
        return [
            _mean_by_text(np.append(each["idf"], each["idf"].max() + _UNKNOWN)[columns], firsts)
            for each, (columns, firsts) in zip(
                self._vocabularies, self._looked_up(texts), strict=True
            )
            if "surprise" in each  # not before format 4
        ]

    def are_blank(self, texts: np.ndarray, encoded: sparse.csr_matrix) -> np.ndarray:
        """Which texts have no known word, and hardly a known n-gram."""
        is_blank = encoded @ self._is_word == 0
        if len(self._terms) > 1 and is_blank.any():
            columns, firsts = self._looked_up(texts[is_blank])[1]
            is_blank[is_blank] = _mean_by_text(columns >= 0, firsts) < _FEW_KNOWN_GRAMS
        return is_blank

    def telling_words(self, tokens: list[str], most: int) -> list[str]:
        """The distinct tokens, by falling tf-idf."""
        counts = Counter(tokens)
        words, columns = list(counts), self._terms[0].get_indexer(term_hashes(list(counts)))
        weights = np.append(self._vocabularies[0]["idf"], 0)[columns] * np.log1p([*counts.values()])
        return [words[at] for at in np.argsort(-weights, kind="stable")[:most]]

    def _looked_up(self, texts: np.ndarray) -> list[Terms]:
        """With each term's column in place of its hash, and −1 for an unknown one."""
        letters = letters_of(texts)
        found = (find(*letters) for find in FINDERS)
        return [
            (terms.get_indexer(hashes), firsts)
            for terms, (hashes, firsts) in zip(self._terms, found, strict=False)
        ]


def _own_surprise(counts: sparse.csr_matrix, kept: np.ndarray, idf: np.ndarray) -> np.ndarray:
    """As if each text had been left out of the vocabulary."""
    others = np.maximum(np.bincount(counts.indices, minlength=len(idf))[kept] - 1, 0)
    unknown = idf[kept].max() + _UNKNOWN
    rarity = np.full(len(idf), unknown)
    rarity[kept] = np.where(others > 1, np.log((1 + counts.shape[0]) / (1 + others)) + 1, unknown)
    return (counts @ rarity / np.maximum(counts @ np.ones(len(idf)), 1)).astype(np.float32)


def _mean_by_text(values: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    return np.diff(np.append(0, values.cumsum())[firsts]) / np.maximum(np.diff(firsts), 1)


def _counts(columns: np.ndarray, firsts: np.ndarray, width: int) -> sparse.csr_matrix:
    """A column of −1 stands for an unknown term."""
    places = np.flatnonzero(columns >= 0)
    parts = np.ones(len(places)), columns[places], np.searchsorted(places, firsts)
    counts = sparse.csr_matrix(parts, shape=(len(firsts) - 1, width))
    counts.sum_duplicates()
    return counts


def _joined(blocks: list[sparse.csr_matrix]) -> sparse.csr_matrix:
    return sparse.hstack(blocks, format="csr") / len(blocks) ** 0.5 if blocks[1:] else blocks[0]
