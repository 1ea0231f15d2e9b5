"""How a training table was understood, in words."""

from collections import defaultdict

from mlknn_mlflow.data.labels import Labels
from mlknn_mlflow.data.roles import CODES, COPY, ID, Roles
from mlknn_mlflow.schema import Column
from mlknn_mlflow.schema.separators import ALWAYS, ANGLES
from mlknn_mlflow.wording import counted, listed


def labels_note(labels: Labels) -> str:
    count, names = len(labels.names), listed(labels.names)
    if not labels.are_tags:
        return f"Labels: {count:,} columns ({names})."
    where = listed(list(map(repr, labels.columns)))
    if labels.multiclass:
        note = f"Labels: {count:,} classes in {where}, one for each row ({names})."
        words = [word for name in labels.names for word in name.split()]
        recur = len(set(words)) < len(words)
        return f"{note} If spaces separate tags, give --separator ' '." if recur else note
    note = f"Labels: {counted(count, 'tag')} in {where} ({names})."
    if labels.separator in (None, ANGLES, *ALWAYS):
        return note
    return f"{note} They are split at {labels.separator!r}; --separator names another mark."


def features_note(features: list[Column]) -> str:
    kinds = defaultdict(list)
    for column in features:
        kinds[column.kind].append(column.name)
    parts = [f"{len(names):,} {kind} ({listed(names, 3)})" for kind, names in kinds.items()]
    return f"Features: {'; '.join(parts)}."


def role_notes(roles: Roles) -> list[str]:
    notes = []
    for reason, names in roles.left_out.items():
        notes.append(f"Left out as {reason}: {listed(names, 12)}.")
        if reason == CODES:
            notes[-1] += f" If their parts mean something, give --kinds {names[0]}=text."
    if not roles.features and roles.left_out.keys() & {ID, COPY}:
        notes.append("To keep a column, give its kind with --kinds, as in --kinds price=number.")
    for reason, names in roles.doubtful.items():
        notes.append(
            f"Kept, though {'it' if len(names) == 1 else 'each'} {reason}: {listed(names, 12)}. "
            "If that is a leak, the scores flatter: leave it out with --ignore."
        )
    return notes
