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
    for event in ("dialog", "pageerror"):
        page.on(event, lambda happening: events.append(happening))

    page.goto(f"file://{alone}")
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")

    assert page.inner_text("h1") == QUESTION
    assert page.locator(".answer").bounding_box()["y"] < 300
    assert set(AWKWARD) <= set(page.locator("td").all_inner_texts())
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate("[...document.images].filter(i => i.naturalWidth && i.alt).length") == 7
    assert page.locator("script").count() == 0
    assert page.locator("a:visible:not([href^='#'])").count() == 0
    assert "you need the whole folder" in page.inner_text("header")
    fetched = [url.rpartition("/")[2] for url in requests if not url.startswith("data:")]
    assert fetched == ["index.html", "links.css"] and events == []


def test_on_a_phone_a_figure_opens_at_full_size_and_names_stay_in_view(browser, awkward):
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.goto((awkward / "index.html").as_uri())
    figure = page.locator("#seeds img")

    figure.dispatch_event("click")
    page.evaluate("document.querySelectorAll('.scroll').forEach(x => x.scrollLeft = 999)")

    assert figure.bounding_box()["width"] > 700
    for name in page.locator("td:visible", has_text="a|b").all():
        assert 0 < name.bounding_box()["x"] < 60 and name.bounding_box()["width"] < 180
    assert page.locator("a[href='summary.csv']").is_visible()
    assert "you need the whole folder" not in page.inner_text("header")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_dark_screen_gets_a_dark_page_and_paper_a_light_one_with_nothing_folded(browser, awkward):
    page = browser.new_page(color_scheme="dark")
    page.goto((awkward / "index.html").as_uri())
    look = """[getComputedStyle(document.body).backgroundColor,
        [...document.querySelectorAll('details > :not(summary)')].map(x => x.checkVisibility())]"""

    on_screen, shown = page.evaluate(look)
    page.emulate_media(media="print")
    on_paper, printed = page.evaluate(look)

    assert (on_screen, on_paper) == ("rgb(22, 22, 22)", "rgb(255, 255, 255)")
    assert set(shown) == {False} and set(printed) == {True}
