"""Reading pictures, which needs no encoder."""

import base64
import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mlknn_mlflow import InputError
from mlknn_mlflow.data import load_whole
from mlknn_mlflow.schema import Column, convert, pictures

COLUMN = Column("photo", "image")


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def upright():
    """Dark above, white below."""
    return Image.fromarray(np.repeat(np.uint8([60, 255]), 32 * 48).reshape(64, 48))


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(upright().rotate(90, expand=True), "JPEG", exif=exif)


def transparent():
    alpha = upright().point(lambda value: 255 * (value < 99))
    return saved(Image.merge("LA", [Image.new("L", alpha.size, 60), alpha]), "PNG")


@pytest.mark.parametrize(
    "cell",
    [
        saved(upright(), "JPEG"),
        saved(upright().convert("CMYK"), "JPEG"),
        saved(upright().convert("RGB"), "WEBP", lossless=True),
        saved(upright().convert("P"), "PNG"),
        saved(Image.fromarray(np.asarray(upright()).astype(np.uint16) * 257), "PNG"),
        turned(),
        transparent(),
        upright(),
        base64.encodebytes(turned()).decode(),
        "data:image/png;base64," + base64.b64encode(transparent()).decode(),
    ],
    ids=range(10),
)
def test_every_form_gives_the_same_pixels(cell):
    cells = pd.Series([None, None], dtype=object)
    cells.iloc[0:1] = np.fromiter([cell], object)
    picture, gap = convert(COLUMN, cells)
    assert gap is None
    np.testing.assert_allclose(picture.pixels(224), upright().convert("RGB"), atol=3)


@pytest.fixture
def album(tmp_path, monkeypatch):
    (tmp_path / "album/my photos").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    for number in range(12):
        Image.new("L", (9, 9), number).save(f"album/my photos/{number}.PNG")
    names = [f"my photos/{number}.PNG" for number in range(12)]
    return pd.DataFrame({"image_id": names, "size": [1.5, 2.5] * 6, "tags": ["a", "a|b"] * 6})


def read(album):
    album.to_csv("album/t.csv", index=False)
    return load_whole("album/t.csv", "tags")


def test_paths_start_from_the_file_and_name_the_rows(album):
    album.loc[1, "image_id"], album.loc[2, "image_id"] = "my photos\\1.PNG", None
    data = read(album)
    assert [column.kind for column in data.schema.features] == ["image", "number"]
    assert data.X["image_id"].isna().tolist() == [row == 2 for row in range(12)]
    assert data.ids.iloc[0] == "my photos/0.PNG"


def test_names_of_files_that_are_elsewhere_stay_ids(album):
    data = read(album.assign(image_id="gone/" + album["image_id"]))
    assert data.feature_names == ["size"]
    assert any("none is found" in note for note in data.notes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is not at"),
        (b"<html>", "is not a JPEG, PNG or WebP"),
        (saved(Image.new("L", (200, 200)), "PNG"), "more than 10,000 pixels"),
        (saved(upright(), "PNG") + bytes(5_000), "the limit is 5,000"),
    ],
    ids=["missing", "other", "pixels", "bytes"],
)
def test_a_bad_picture_names_its_row_and_file(album, tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 10_000)
    monkeypatch.setattr(pictures, "MAX_BYTES", 5_000)
    file = tmp_path / "album/my photos/3.PNG"
    file.write_bytes(content) if content else file.unlink()
    with pytest.raises(InputError, match=f"'image_id', line 5: 'my photos/3.PNG' .*{message}"):
        read(album)


def test_a_picture_that_breaks_off_is_found_when_it_is_decoded():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (99, 99), np.uint8))
    (picture,) = convert(COLUMN, pd.Series([saved(noise, "JPEG")[:2_000]]))
    with pytest.raises(InputError, match="row 1: the picture cannot be read"):
        picture.pixels(224)
