"""Run each page's `python` and `sh` blocks in order, in an empty folder with its own store."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support import PROJECT, write_album

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(store, page, request):
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if "pyspark" in code:
            pytest.importorskip("pyspark", reason="needs the spark extra")
        if "album/" in code:
            request.getfixturevalue("encoders")
            write_album(Path("album"), 16).to_csv("album/photos.csv", index=False)
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]
