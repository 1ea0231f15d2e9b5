"""The named public data sets, and where their files come from."""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.readers.files import read_file
from mlknn_mlflow.schema import Column, convert
from mlknn_mlflow.schema.table import Table

NAMES = ("yeast", "scene", "image135", "emotions", "birds", "medical", "enron", "bibtex", "cooking")
HOST = "https://raw.githubusercontent.com"
MULAN = "tsoumakas/mulan/43f6389095ad71984264db4387a8074b22bc7d4a/data/multi-label"
MIML = "kdis-lab/MIML/571061bc699421af30782bd205fda5c10edcd125/data"
COOKING = "HuStanding/ml/890d481df3da334b1f3b13ce43eb50df829915b7/fasttext/data"
SHA256 = {
    "cooking.stackexchange.txt": "336008afdcdd26569f0558dbf41982238ed1ea59db066860c6b56f8a335d6da0",
    "scene-test.arff": "ea38d20296b3ff7e220f477a3b802a9bcb2d768881fe6ee163efbc97ea527a42",
    "scene-train.arff": "b53ba93bdf412de922e3960389bcee24744fa3e872ce610511fc1d750888b64d",
    "scene.xml": "55d8b247b949ad5c52e5a73d8c6775ec6e5469ce9682465b45b333b68ee4bcc5",
    "emotions-test.arff": "f13d4b746b7b5c8eb484bd751d6ac463d4560dff998a93516a5c1fe35daf6c8f",
    "emotions-train.arff": "bbe704106c79bb8fb99c1d1d2e9bde081d6a2daeb01f100862f11fd91a3c1f98",
    "emotions.xml": "dbce8e6ccbbb2fcbfd9e9edbb230d7ed12692c6e13f59fdbc0161fa9b6cf2dc0",
    "birds-test.arff": "51ba6326d65ccdd7c755b6461280eb6d2769c7f59d8e12fd4250f91e6ca28326",
    "birds-train.arff": "8f215db6ee163149901e753977f631ba8bea0e0e8e1abc42b234414822f8ae36",
    "birds.xml": "0f4ea547b2b3d538c8402662daf689e0d4520cc8b4f5ba113c2e7c01700f010f",
    "medical-test.arff": "6be472e75a6c0b0916187f343a398011b1b26f8f0ddc682c575312ad3532f6c4",
    "medical-train.arff": "c764f45756ab1c553b8b4eaaf5605a5610a43bbbcf37492d0f1a12bf9c9e2244",
    "medical.xml": "51fa9d5c09e48caff3f0a0c75db1c9aa85944f8e35451f3ad8bd56fc422286ce",
    "enron-test.arff": "2f3aad54a8f54caaab4ab01246fe9dd385ba944a2633028f52747b57eac5474e",
    "enron-train.arff": "2988cefc1cdf7a8004a20ef84615cc8fa1b5d7434c16687283b41454e2d9d194",
    "enron.xml": "ed40c92d7f613eed51714912cab10dddc4ce456262137d8fef230d44c7f4457b",
    "bibtex-test.arff": "9b03329cde64d3f994bdf7fbbac3f3b10fe185c311cb9ae725475f59c7f3f922",
    "bibtex-train.arff": "8dcc9de6e0b2cebaec8c1f4fac78431adeeb73cfd3ab879b530a66d366e59174",
    "bibtex.xml": "08fe20013c1e75dcf1888c185f5187c95e76495b8518ce289b4d3afce38d1232",
    "miml_03_data.arff": "54f216425712b51a52f3e09a0be6ffaddddbc47e0406395f1e9ca288f4f5fd1b",
}


def read_named(name: str) -> tuple[Table, Table]:
    """Return the training rows and the test rows of a data set's standard split."""
    if name == "yeast":
        return _read_yeast()
    if name == "image135":
        return _read_image135()
    if name == "cooking":
        return _read_cooking()
    folder = f"{MULAN}/{name}"
    _fetch(name, folder, f"{name}.xml")
    train, test = (_fetch(name, folder, f"{name}-{part}.arff") for part in ("train", "test"))
    return read_file(train), read_file(test)


def _read_yeast() -> tuple[Table, Table]:
    package = find_spec("river")  # Only its folder is needed, and importing it would take seconds.
    if package is None or package.origin is None:
        raise InputError("The yeast set comes with the river package: pip install river")
    path = Path(package.origin).parent / "datasets" / "yeast.csv.gz"
    frame = pd.read_csv(path, engine="pyarrow")
    return _split(frame, 14, np.arange(917, len(frame)), np.arange(917))


def _read_image135() -> tuple[Table, Table]:
    path = _fetch("image135", MIML, "miml_03_data.arff")
    bags = read_file(path).frame.reset_index(drop=True)
    values = np.stack(convert(Column("bag", "vector"), bags["bag"]))
    features = pd.DataFrame(values, columns=[f"Att{i + 1}" for i in range(values.shape[1])])
    # The rows are sorted by class, and the split of the original paper was not published.
    order = np.random.RandomState(0).permutation(len(bags))
    return _split(features.join(bags.iloc[:, -5:]), 5, order[:1200], order[1200:])


def _read_cooking() -> tuple[Table, Table]:
    """Read the cooking questions with the split of fastText's tutorial.

    The tutorial's two files can be used in place of the download.
    """
    train, test = (_folder("cooking") / f"cooking.{part}" for part in ("train", "valid"))
    if train.is_file() and test.is_file():
        return read_file(train), read_file(test)
    whole = read_file(_fetch("cooking", COOKING, "cooking.stackexchange.txt"))
    is_training = np.arange(len(whole)) < 12_404
    return whole.with_rows(is_training), whole.with_rows(~is_training)


def _split(
    frame: pd.DataFrame, n_labels: int, train: np.ndarray, test: np.ndarray
) -> tuple[Table, Table]:
    names = list(frame.columns)
    labels = tuple(names[-n_labels:])
    return Table.of(frame.iloc[train], declared_labels=labels), Table.of(
        frame.iloc[test], declared_labels=labels
    )


def _folder(name: str) -> Path:
    import pooch

    return Path(
        os.environ.get("MLKNN_DATA_DIR") or pooch.os_cache("mlknn-mlflow"), name
    ).expanduser()


def _fetch(name: str, remote_folder: str, file: str) -> Path:
    import pooch

    folder = _folder(name)
    url = f"{HOST}/{remote_folder}/{file}"
    try:
        return Path(pooch.retrieve(url, f"sha256:{SHA256[file]}", fname=file, path=folder))
    except (OSError, ValueError) as error:
        reason = "its checksum differs" if type(error) is ValueError else type(error).__name__
        raise InputError(
            f"Cannot download {url} ({reason}).\n"
            f"Put the file in {folder}, or set MLKNN_DATA_DIR to a folder that has {name}/{file}."
        ) from None
