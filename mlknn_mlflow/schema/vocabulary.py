"""The common words and symbols of a text column, which show another language or a wrong encoding.

This does not use the model's tokens, since a summary must keep its meaning when those change.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mlknn_mlflow.schema.rows import sample_positions

FEWEST_USES = 10
"""A summary lists a word or a category only if so many rows have it, so as to reveal no row."""

_MOST_TEXTS, _MOST_CHARACTERS, _MOST_TERMS = 1_000, 500, 200
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W\d\u3400-\u9fff]+")  # A Chinese character is a word.
_SYMBOL = re.compile(r"[^\w\s]")


class Usage(NamedTuple):
    """How far some texts keep to a vocabulary."""

    n_texts: int
    common_words: float
    """The share of a text's words that the vocabulary lists, on average."""
    other_symbols: float
    """The share of the texts that have a symbol which the vocabulary does not list."""


class Vocabulary(NamedTuple):
    words: list[str]
    symbols: list[str]

    @classmethod
    def of(cls, values: pd.Series) -> Self:
        distinct = set(_texts(values))
        return cls(_common(distinct, _WORD.findall), _common(distinct, _SYMBOL.findall))

    def usage(self, values: pd.Series) -> Usage:
        texts, words, symbols = _texts(values), set(self.words), set(self.symbols)
        if not texts:
            return Usage(0, 0.0, 0.0)
        known = [_share_among(_WORD.findall(text), words) for text in texts]
        is_odd = [not symbols.issuperset(_SYMBOL.findall(text)) for text in texts]
        return Usage(len(texts), float(np.mean(known)), float(np.mean(is_odd)))


def _texts(values: pd.Series) -> list[str]:
    filled = values.dropna()
    sample = filled.iloc[sample_positions(len(filled), _MOST_TEXTS)].str[:_MOST_CHARACTERS]
    return [unicodedata.normalize("NFC", text).casefold() for text in sample.tolist()]


def _common(texts: Iterable[str], terms_of: Callable[[str], list[str]]) -> list[str]:
    uses = Counter(term for text in texts for term in set(terms_of(text)))
    common = sorted((-count, term) for term, count in uses.items() if count >= FEWEST_USES)
    return [term for _, term in common[:_MOST_TERMS]]


def _share_among(words: list[str], known: set[str]) -> float:
    return sum(map(known.__contains__, words)) / max(len(words), 1)
