"""Which kind of feature a training column holds, and how its cells are written."""

from statistics import mode

import pandas as pd

from mlknn_mlflow.schema import dates, numbers, vectors
from mlknn_mlflow.schema.categories import as_categories, fragile_codes
from mlknn_mlflow.schema.cells import GAPS_AMONG_VALUES, as_text, few_levels, spread_sample
from mlknn_mlflow.schema.columns import Column, Kind
from mlknn_mlflow.schema.pictures import holds_pictures

_KIND_OF_DTYPE: dict[str, Kind] = {"b": "boolean", "M": "date", **dict.fromkeys("iufm", "number")}
# Chinese, Japanese and Thai leave no spaces, so two of their characters count as a word.
_WORD_BREAK = "[\\s|;,]+|[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}"


def infer_column(
    name: str, values: pd.Series, decimal: str | None = None, kind: Kind | None = None
) -> Column:
    """Decide a column's kind, unless it is given, and learn how its cells are written.

    `decimal` is the decimal mark of the rest of the file, for cells such as 1,234.
    """
    if kind in (None, "date") and (unit := dates.number_format(name, values, is_date=bool(kind))):
        return Column(name, "date", date_format=unit)
    kind = kind or _kind(name, values)
    is_typed = values.dtype.kind in _KIND_OF_DTYPE
    if kind == "number" and is_typed:
        return Column(name, decimal=decimal, duration=values.dtype.kind == "m")
    if kind == "number":
        return _number_column(name, _distinct(values), decimal)
    if kind == "date" and not is_typed:
        text = as_text(values, GAPS_AMONG_VALUES)
        return Column(name, kind, date_format=dates.learn_format(name, text))
    if kind == "vector":
        return Column(name, kind, size=_vector_size(values) or _first_length(values))
    if kind == "category" and _holds_words(values):
        distinct = as_categories(values).array.factorize()[1]
        return Column(name, kind, codes=fragile_codes(distinct.tolist()))
    return Column(name, kind)


def _holds_words(values: pd.Series) -> bool:
    if few_levels(values) is not None:
        return True
    return pd.api.types.infer_dtype(values.dropna().astype(object)) == "string"


def _kind(name: str, values: pd.Series) -> Kind:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "category"
    if values.dtype.kind in _KIND_OF_DTYPE:
        return _KIND_OF_DTYPE[values.dtype.kind]
    if holds_pictures(values):
        return "image"
    if _vector_size(values):
        return "vector"
    text = as_text(values, GAPS_AMONG_VALUES).dropna()
    sample = spread_sample(text)
    if text.empty:
        return "number"
    if all(part.str.lower().isin(numbers.TRUTH_WORDS).all() for part in (sample, text)):
        return "boolean"
    if _prevails(sample, _looks_numeric(sample)):
        # A single 007 or A1, however late in the file, may show that these are codes.
        distinct = text.drop_duplicates()
        fits = text.isin(distinct[_looks_numeric(distinct)])
        if _prevails(text, fits) and not distinct.str.fullmatch(numbers.CODE).any():
            return "number"
    if _prevails(sample, dates.looks_like_date(sample)) and dates.learn_format(name, text):
        return "date"
    return "text" if _is_prose(sample) else "category"


def _distinct(values: pd.Series) -> pd.Series:
    return as_text(values, GAPS_AMONG_VALUES).dropna().drop_duplicates()


def _looks_numeric(text: pd.Series) -> pd.Series:
    return numbers.looks_numeric(text) | text.str.fullmatch(numbers.DURATION)


def _number_column(name: str, text: pd.Series, decimal: str | None) -> Column:
    decimal = numbers.decimal_mark(text) or decimal
    return Column(
        name,
        decimal=decimal,
        thousands=decimal is not None and numbers.groups_thousands(text, decimal),
        duration=bool(text.str.fullmatch(numbers.DURATION).any()),
    )


def _vector_size(values: pd.Series) -> int | None:
    sample = spread_sample(values.dropna(), 50)
    filled = [cell for cell in sample if vectors.parse_vector(cell) is not None]
    parsed = [vectors.parse_vector(cell) for cell in filled if vectors.looks_like_vector(cell)]
    sizes = [len(vector) for vector in parsed if vector is not None]
    are_lists = len(set(sizes)) > 2  # of ids, say; one wrong length is a slip
    return mode(sizes) if len(sizes) > len(filled) / 2 and not are_lists else None


def _first_length(values: pd.Series) -> int:
    parsed = map(vectors.parse_vector, values)
    return next((len(vector) for vector in parsed if vector is not None), 1)


def _prevails(text: pd.Series, fits: pd.Series) -> bool:
    """Whether the cells that do not fit are slips, unlike the "4+" among 1, 2, 3 and 4+."""
    strays = int((~fits).sum())
    few_strays = strays <= max(1, len(text) // 50)
    return strays < len(text) / 2 and (few_strays or text[fits].nunique() > 10)


def _is_prose(text: pd.Series) -> bool:
    words = text.str.count(_WORD_BREAK).mean() + 1
    varied = text.nunique() > min(100, max(20, len(text) / 2))
    return bool(words >= 4 or (words >= 1.5 and varied))
