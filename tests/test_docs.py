"""Run each page's `python` and `sh` blocks in order, in an empty folder with its own store."""

import re
import subprocess

import pandas as pd
import pytest

from tests.support import PROJECT

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]


@pytest.fixture
def encoder_and_texts(store, data_dir):
    library = pytest.importorskip("sentence_transformers", reason="needs sentence-transformers")
    try:
        library.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    except OSError:
        pytest.skip("needs all-MiniLM-L6-v2 in Hugging Face's cache; tests download nothing")
    for name in ("train.csv", "test.csv"):
        pd.read_csv(data_dir / "goemotions" / name, nrows=300).to_csv(name, index=False)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(store, page, request):
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if "pyspark" in code:
            pytest.importorskip("pyspark", reason="needs the spark extra")
        if "sentence_transformers" in code:
            request.getfixturevalue("encoder_and_texts")
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
