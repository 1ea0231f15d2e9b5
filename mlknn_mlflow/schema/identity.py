"""What tells one row from another."""

import re

ID_NAME = re.compile(
    r"(?i:_?id|uuid|guid|level_0|row[ _.]?(id|no|num|number|names?)|unnamed: 0(\.\d+)*"
    r"|__index_level_\d+__|\.\.\.1)"
)
"""Says that the column names the rows."""
KEY_NAME = re.compile(r".*([a-z]I[dD]|(?i:[\W_](id|uuid|guid)))|(?i:id[\W_].*)")
"""Names something, which may be the row, or a thing that many rows share."""
COUNTER_NAME = re.compile(r"(?i:(.*[\W_])?(idx|index|key|no|nr|row|number)\.?|#)")
"""May count the rows, but may as well be nitric oxide or a price index."""


def is_named_like_id(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (ID_NAME, KEY_NAME, COUNTER_NAME))
