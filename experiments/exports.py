"""Sound and damaged exports of a table, for the simulation of nightly retraining.

Each function takes the `Month` and a random generator. It gives an export, and for some kinds of
damage also the name of the column that a message ought to name.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Month(NamedTuple):
    known: pd.DataFrame
    """The champion's table, in which a few per cent of the rows have wrong labels."""
    true_tags: pd.Series
    later: pd.DataFrame
    """Rows that may be added to it."""

    def grown(self, random):
        n_new = round(len(self.known) * random.uniform(0.15, 0.5))
        return _joined(self.known, self.later[:n_new])


def _joined(*tables):
    return pd.concat(tables, ignore_index=True)


def _features(table):
    return table.drop(columns=["tags", "id"], errors="ignore")


def _measure(table, random):
    """A random numeric column, or else the length of the text."""
    numbers = columns_of(table, "number")
    return table[random.choice(numbers)] if numbers else _features(table).iloc[:, 0].str.len()


def columns_of(table, kind):
    """The columns of a kind that are mostly filled, and not nearly constant."""
    found = []
    for name, values in _features(table).items():
        if values.isna().mean() > 0.5 or values.value_counts(normalize=True).iloc[0] > 0.95:
            continue
        if values.nunique() <= 20:
            own = "category"
        else:
            own = "number" if pd.api.types.is_numeric_dtype(values) else "text"
        if kind in (own, "any"):
            found.append(name)
    return found


def drifted(rows, random, n_rows):
    """Favour the rows with high values in one column, and those with some of the labels."""
    ranks = _measure(rows, random).rank(pct=True).fillna(0.5)
    tags = sorted(set(rows["tags"].str.split("|").explode()))
    favoured = set(random.choice(tags, len(tags) // 3, replace=False))
    is_favoured = rows["tags"].map(lambda cell: not favoured.isdisjoint(cell.split("|")))
    weights = np.exp(3 * ranks + 1.5 * is_favoured).to_numpy()
    return rows.iloc[random.choice(len(rows), n_rows, replace=False, p=weights / weights.sum())]


def new_rows_that_drift(month, random):
    n_new = round(len(month.known) * random.uniform(0.1, 0.4))
    return _joined(month.known, drifted(month.later, random, n_new))


def rolling_window(month, random):
    n_replaced = round(len(month.known) * random.uniform(0.1, 0.6))
    return _joined(month.known[n_replaced:], month.later[:n_replaced])


def new_tag(month, random):
    table = month.grown(random)
    has_it = _measure(table, random).rank(pct=True) > random.uniform(0.85, 0.97)
    table.loc[has_it, "tags"] = (table["tags"] + "|novel").str.lstrip("|")
    return table


def corrected_labels(month, random):
    return month._replace(known=month.known.assign(tags=month.true_tags)).grown(random)


def deleted_rows(month, random):
    return month.known[random.random(len(month.known)) > random.uniform(0.005, 0.1)]


SOUND = [new_rows_that_drift, rolling_window, new_tag, corrected_labels, deleted_rows]


def labels_shifted(month, random):
    table = month.grown(random)
    return table.assign(tags=np.roll(table["tags"], 1))


def labels_shifted_from_the_middle(month, random):
    table = month.grown(random)
    start = round(len(month.known) * random.uniform(0.3, 0.7))
    table.loc[start:, "tags"] = np.roll(table["tags"][start:], 1)
    return table


def new_labels_shuffled(month, random):
    table, start = month.grown(random), len(month.known)
    table.loc[start:, "tags"] = random.permutation(table["tags"][start:].to_numpy())
    return table


def newest_half_not_tagged(month, random):
    table = month.grown(random)
    table.loc[len(table) // 2 :, "tags"] = ""
    return table


def new_rows_not_tagged(month, random):
    table = month.grown(random)
    table.loc[len(month.known) :, "tags"] = ""
    return table


def _tags_and_a_common_one(table, random):
    tags = table["tags"].str.split("|")
    return tags, random.choice(tags.explode().replace("", None).value_counts().index[:5])


def one_label_dropped(month, random):
    table = month.grown(random)
    tags, dropped = _tags_and_a_common_one(table, random)
    return table.assign(tags=["|".join(tag for tag in row if tag != dropped) for row in tags])


def rows_of_one_label_filtered_out(month, random):
    table = month.grown(random)
    tags, dropped = _tags_and_a_common_one(table, random)
    return table[[dropped not in row for row in tags]]


def placeholder_in_new_rows(month, random):
    table = month.grown(random)
    table.loc[len(month.known) :, "tags"] = "unassigned"
    return table


def cut_short(month, random):
    return month.known[: round(len(month.known) * random.uniform(0.2, 0.6))]


def only_the_new_rows(month, random):
    return month.later[: round(len(month.known) * random.uniform(0.1, 0.7))]


def rows_repeated(month, random):
    table = month.grown(random)
    return table.loc[table.index.repeat(random.integers(1, 4, len(table)))]


BROKEN_TABLES = [
    labels_shifted,
    labels_shifted_from_the_middle,
    new_labels_shuffled,
    newest_half_not_tagged,
    new_rows_not_tagged,
    one_label_dropped,
    rows_of_one_label_filtered_out,
    placeholder_in_new_rows,
    cut_short,
    only_the_new_rows,
    rows_repeated,
]

# The kind of column that each fault needs, and what it does to the column's cells.
BROKEN_COLUMNS = {
    "emptied": ("any", lambda cells, random: cells.where(np.zeros(len(cells), bool))),
    "half emptied": ("any", lambda cells, random: cells.where(random.random(len(cells)) < 0.5)),
    "stuck at one value": ("any", lambda cells, random: cells.fillna("").map(_always(cells))),
    "in another unit": ("number", lambda cells, random: cells * random.choice([1e-3, 10, 1e3])),
    "a fifth set to -999": (
        "number",
        lambda cells, random: cells.mask(random.random(len(cells)) < 0.2, -999),
    ),
    "recoded": ("category", lambda cells, random: cells.astype("str") + "_2"),
    "cut to 15 characters": ("text", lambda cells, random: cells.str[:15]),
    "wrapped in HTML": ("text", lambda cells, random: '<p class="body">' + cells + "</p>"),
}


def _always(cells):
    most_common = cells.mode().iloc[0]
    return lambda _: most_common


def with_broken_column(table, fault, random, start=0):
    """Break a random column from this row on. Give None if the table has no column for that."""
    kind, spoil = BROKEN_COLUMNS[fault]
    if not (names := columns_of(table, kind)):
        return None
    name = str(random.choice(names))
    cells = pd.concat([table[name][:start], spoil(table[name][start:], random)])
    return table.assign(**{name: cells}), name


def with_shuffled_column(table, random):
    name = str(random.choice(columns_of(table, "any")))
    return table.assign(**{name: random.permutation(table[name].to_numpy())}), name


def damaged_exports(month, random):
    """Yield the name of each kind of damage, its export, and the broken column if there is one."""
    for damage in BROKEN_TABLES:
        yield damage.__name__.replace("_", " "), damage(month, random), None
    for fault in BROKEN_COLUMNS:
        for start, rows in ((0, "all rows"), (len(month.known), "new rows")):
            if broken := with_broken_column(month.grown(random), fault, random, start):
                yield f"column {fault}, in {rows}", *broken
    yield "column shuffled", *with_shuffled_column(month.grown(random), random)
