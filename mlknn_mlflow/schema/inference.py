"""Which kind of feature a column holds."""

from statistics import mode

import pandas as pd

from mlknn_mlflow.schema import dates, numbers, vectors
from mlknn_mlflow.schema.cells import GAPS_AMONG_VALUES, as_text, spread_sample
from mlknn_mlflow.schema.columns import Column, Kind

_KIND_OF_DTYPE: dict[str, Kind] = {
    "b": "boolean",
    "i": "number",
    "u": "number",
    "f": "number",
    "M": "date",
}
# Chinese, Japanese and Thai leave no spaces, so two of their characters count as a word.
_WORD_BREAK = "[\\s|;,]+|[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}"


def infer_column(name: str, values: pd.Series, decimal: str | None = None) -> Column:
    """Decide a column's kind: by its dtype where that tells, else by its cells.

    `decimal` is the decimal mark of the rest of the file, for cells such as 1,234.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        return Column(name, "category")
    if values.dtype.kind in _KIND_OF_DTYPE:
        return Column(name, _KIND_OF_DTYPE[values.dtype.kind])
    sample = spread_sample(values.dropna())
    if size := _vector_size(sample):
        return Column(name, "vector", size=size)
    text = as_text(sample, GAPS_AMONG_VALUES).dropna()
    if text.empty:  # the sample missed the few cells that are filled, if any are
        text = spread_sample(as_text(values, GAPS_AMONG_VALUES).dropna())
    return _infer_from_text(name, values, text, decimal)


def _vector_size(sample: pd.Series) -> int | None:
    filled = [cell for cell in sample[:50] if vectors.parse_vector(cell) is not None]
    parsed = [vectors.parse_vector(cell) for cell in filled if vectors.looks_like_vector(cell)]
    sizes = [len(vector) for vector in parsed if vector is not None]
    return mode(sizes) if len(sizes) > len(filled) / 2 else None


def _infer_from_text(name: str, values: pd.Series, text: pd.Series, decimal: str | None) -> Column:
    if text.empty:
        return Column(name)
    if text.str.lower().isin(numbers.TRUTH_WORDS).all():
        return Column(name, "boolean")
    numeric = numbers.looks_numeric(text)
    if _prevails(text, numeric) and not text.str.fullmatch(numbers.CODE).any():
        column = Column(name, decimal=numbers.decimal_mark(text) or decimal)
        if not numeric.all():
            numbers.to_numbers(column, values)
        return column
    if _prevails(text, dates.looks_like_date(text)):
        date_format = dates.learn_format(name, as_text(values, GAPS_AMONG_VALUES))
        if date_format:
            return Column(name, "date", date_format=date_format)
    return Column(name, "text" if _is_prose(text) else "category")


def _prevails(text: pd.Series, fits: pd.Series) -> bool:
    """Whether the cells that do not fit are slips, unlike the "4+" among 1, 2, 3 and 4+."""
    strays = int((~fits).sum())
    few_strays = strays <= max(1, len(text) // 50)
    return strays < len(text) / 2 and (few_strays or text[fits].nunique() > 10)


def _is_prose(text: pd.Series) -> bool:
    words = text.str.count(_WORD_BREAK).mean() + 1
    varied = text.nunique() > min(100, max(20, len(text) / 2))
    return bool(words >= 4 or (words >= 1.5 and varied))
