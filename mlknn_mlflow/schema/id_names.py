"""Names of columns that suggest an id."""

import re

SAVED_INDEX = re.compile(
    r"(?i:level_0|row[ _.]?(no|num|number|names?)|unnamed: 0(\.\d+)*|__index_level_\d+__|\.\.\.1)"
)
ID_NAME = re.compile(rf"(?i:_?id|uuid|guid|row[ _.]?id)|{SAVED_INDEX.pattern}")
"""Says that the column names the rows."""
KEY_NAME = re.compile(r".*([a-z]I[dD]|(?i:[\W_](id|uuid|guid)))|(?i:id[\W_].*)")
"""Names something, which may be the row, or a thing that many rows share."""
COUNTER_NAME = re.compile(r"(?i:(.*[\W_])?(idx|index|key|no|nr|row|number)\.?|#)")
"""May count the rows, but may as well be nitric oxide or a price index."""


def is_named_like_id(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (ID_NAME, KEY_NAME, COUNTER_NAME))


def is_named_like_key(name: str) -> bool:
    """A key stays with its row. A saved index is none, since the next export numbers it anew."""
    is_id = bool(ID_NAME.fullmatch(name) or KEY_NAME.fullmatch(name))
    return is_id and not SAVED_INDEX.fullmatch(name)
