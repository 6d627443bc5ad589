import shutil

import pytest

from tests.reports.reported import AWKWARD, QUESTION


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize("width", [360, 1366], ids=["phone", "laptop"])
def test_the_page_stands_alone_fits_the_screen_and_runs_nothing(browser, awkward, tmp_path, width):
    alone = shutil.copy(awkward / "index.html", tmp_path)
    page = browser.new_page(viewport={"width": width, "height": 740}, offline=True)
    requests, events = [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("dialog", "pageerror", "console"):
        page.on(event, lambda happening: events.append(happening))

    page.goto(f"file://{alone}")
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")

    assert page.inner_text("h1") == QUESTION
    assert page.locator(".answer").bounding_box()["y"] < 300
    assert set(AWKWARD) <= set(page.locator("td").all_inner_texts())
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate("[...document.images].filter(i => i.naturalWidth && i.alt).length") == 7
    assert page.locator("script").count() == 0
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert events == []
