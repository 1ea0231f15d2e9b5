"""What a user sees in a real browser, in front of a real server."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from mlknn_mlflow import load_dataset, tune
from tests.support import numeric_table, server

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
LABEL, COLUMN, NAME = "<b>a</b> *b* [c](d)", "<i>it's</i> `e`", "_www.f.example_ ![g](h)"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture
def page():
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=[LOOPBACK_ONLY, "--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page(viewport={"width": 1920, "height": 1000})
        page.set_default_timeout(90_000)
        yield page


def test_the_link_the_run_the_version_and_the_report(store, page):
    table = numeric_table().rename(columns={"a": COLUMN})
    table["tags"] = table["tags"].str.replace("sea", LABEL)
    data = replace(load_dataset(table, "tags"), name=NAME)
    result = tune(data, 105, folds=2, space="paper", objective="hamming_loss", model_name="m")
    arguments = ("server", "--backend-store-uri", store.tracking_uri, "--workers", 1)
    with server(*arguments) as address:
        page.goto(result.page(address))
        for name in ("cv/hamming_loss", "cv/micro_f1", "k", "distance", "postprocessor"):
            header = page.get_by_role("columnheader", name=name, exact=True).first
            expect(header).to_be_in_viewport()
        losses = result.trials["hamming_loss"]
        for row in (0, 1, 12):
            cells = page.locator(f'[row-index="{row}"] [col-id*="cv/hamming_loss"]')
            assert float(cells.inner_text()) == pytest.approx(losses.iloc[row])
        best = {trial.name for trial in result.ranked if trial.scores.mean == result.cv}
        assert page.locator('[row-index="0"] a').first.inner_text().split(" ", 1)[1] in best

        run = f"{address}/#/experiments/0/runs/{result.run_id}"
        page.goto(run)
        expect(page.get_by_text("Best of 105 trials")).to_be_visible()
        expect(page.get_by_text("Read the report")).to_be_visible()
        expect(page.get_by_text("Show more", exact=True)).to_have_count(0)
        with page.expect_popup() as opened:
            page.get_by_text("All searches").click()
        cell = opened.value.locator('[row-index="0"] [col-id*="test/hamming_loss"]')
        assert float(cell.inner_text()) == pytest.approx(result.test["hamming_loss"])
        opened.value.close()
        page.goto(f"{run}/model-metrics")
        page.get_by_role("searchbox").last.fill("progress")
        expect(page.get_by_role("heading", name="best_hamming_loss")).to_be_visible()

        page.goto(f"{address}/#/models/m/versions/1")
        expect(page.locator("p", has_text="training rows")).to_contain_text(NAME)
        expect(page.locator("p", has_text="training rows")).to_contain_text(LABEL)
        expect(page.locator("p", has_text="Columns.")).to_contain_text(COLUMN)
        expect(page.locator("pre", has_text="curl")).to_contain_text("</i> `e`")

        page.goto(f"{address}/{page.get_by_text('Read the report').get_attribute('href')}")
        report = page.frame_locator("iframe.mlflow-html-iframe")
        expect(report.locator("h1")).to_have_text(f"Search on {NAME}")
        expect(report.locator("svg text", has_text=LABEL).first).to_be_visible()
