"""Read Mulan's XML file, which lists the label columns."""

from pathlib import Path
from xml.etree import ElementTree

from mlknn_mlflow.errors import InputError


def read_label_list(path: Path) -> list[str]:
    try:
        labels = ElementTree.parse(path).findall(".//{*}label")
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(f"Cannot read the label list {path}: {error}.") from None
    if not labels:
        raise InputError(f'{path} names no labels. List them as <label name="..."/>.')
    return [label.get("name", "") for label in labels]


def labels_beside(path: Path, names: list[str]) -> list[str]:
    """Find the labels in birds.xml for a file such as birds.arff or birds-train.arff.gz."""
    lists = [
        candidate
        for candidate in path.parent.glob("*.xml")
        if path.name.startswith(tuple(candidate.stem + mark for mark in "-_."))
    ]
    if lists:
        return read_label_list(max(lists, key=lambda candidate: len(candidate.stem)))
    # If no XML file has a matching name, use the first whose labels are all columns of the table.
    for candidate in sorted(path.parent.glob("*.xml")):
        try:
            labels = read_label_list(candidate)
        except InputError:
            continue
        if set(labels) <= set(names):
            return labels
    return []
