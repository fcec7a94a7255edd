"""The HTML report in a real browser. Needs the `browser` extra, and Chromium on PATH."""

import shutil

import pytest
from support.results import gate
from support.scenarios import RUN, SCENARIOS, check, escalates, recorded, run, suite_of
from support.untrusted import TRICKS

from fairgate import render
from fairgate.model.run import ToolCall

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("there is no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(offline=True)


@pytest.fixture
def show(tab, tmp_path):
    """Opens a report. The page must ask for nothing but itself, and raise no error."""
    file, seen = tmp_path / "report.html", []
    listeners = {
        "request": lambda request: seen.append(request.url),
        "pageerror": seen.append,
        "console": lambda message: seen.append(message.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def show(report):
        file.write_text(render.html(report), "utf-8")
        tab.goto(file.as_uri())
        return tab

    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert seen == [file.as_uri()]


def ids(page):
    return page.locator(".case > summary .id").all_inner_texts()


def open_everything(page):
    """A fold's content is built when it opens, and may hold more folds."""
    while page.locator("details:not(:has(> div))").count():
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


def test_filter_and_search(show):
    page = show(SCENARIOS["one_regression"]())
    expect(page.locator("h1")).to_contain_text("1 case fails a required assertion")
    assert ids(page)[:3] == ["refunds/late-parcel", "refunds/gift-card", "refunds/no-receipt"]
    page.select_option("#filter", "Fixed")
    assert ids(page) == ["refunds/wrong-size"]
    page.select_option("#filter", "All cases")
    page.select_option("#suite", "safety")
    expect(page.locator("#count")).to_have_text("20 of 50")
    page.fill("#search", "COLLEAGUE escalate")
    expect(page.get_by_text("No case matches.")).to_be_visible()
    page.select_option("#suite", "")
    assert ids(page) == ["refunds/late-parcel"]


def test_an_open_case_has_the_reason_the_diff_and_both_sides(show):
    page = show(SCENARIOS["one_regression"]())
    page.click(".case > summary")
    expect(page.locator(".feedback").first).to_have_text("issue_refund was never called")
    expect(page.locator(".removed").first).to_have_text('- issue_refund(id="A17", amount=20)')
    base, here = page.locator(".sides > div").all()
    expect(base).to_contain_text("Your refund of 20 euros")
    here.locator("summary", has_text="escalate").click()
    expect(here).to_contain_text("queued")
    expect(page.locator("svg circle")).to_have_count(8)


def test_the_keyboard_is_enough(show):
    page = show(SCENARIOS["one_regression"]())
    for key in ("j", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".case[open]")).to_contain_text("refunds/gift-card")
    expect(page.locator(".case[open] > div")).to_contain_text("answered 429")
    page.keyboard.type("/refunds/wrong")
    assert ids(page) == ["refunds/wrong-size"]
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".case[open]")).to_contain_text("Assertions")


def test_the_trial_that_failed_is_the_one_opened(show):
    suite = suite_of("s", 1)
    suite.cases[0].trials = [run(), escalates(), run()]
    page = show(gate(suite, **RUN))
    page.click(".case > summary")
    expect(page.locator(".fold[open] > summary")).to_have_text("Trial 2fail")


def test_text_from_an_agent_stays_text(show):
    markup = '</script><script>console.log(1)</script><img src="x.png"><a href="x">a</a><!--'
    text = markup + "".join(TRICKS)
    calls, messages = [ToolCall(text, {text: 2**64 + 1})], [{"role": text, "content": text}, text]
    trial = run(check("contains", text), output=text, calls=calls, messages=messages, log=text)
    base = recorded(suite_of(markup, 1, {text: run()}))
    fields = RUN | {"base_branch": markup, "warnings": [text]}
    page = show(gate(suite_of(markup, 1, {text: trial}), base=base, **fields))
    open_everything(page)
    assert page.locator("img, a, iframe").count() == 0
    assert page.locator("script").count() == 2
    blocks = page.locator("pre").all_text_contents()
    assert blocks.count(text) == 4
    assert any(str(2**64 + 1) in block and block.startswith("{") for block in blocks)


def test_light_and_dark_and_a_narrow_window(show):
    page = show(SCENARIOS["one_regression"]())
    for scheme, colour in (("dark", "rgb(16, 20, 24)"), ("light", "rgb(255, 255, 255)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
    page.set_viewport_size({"width": 400, "height": 800})
    page.click(".case > summary")
    expect(page.locator(".sides")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_of_ten_thousand_cases_only_a_page_is_built(show):
    trial = run()
    page = show(gate(suite_of("s", 10_000, usual=lambda: trial), **RUN))
    assert len(ids(page)) == 200
    page.click("#more")
    assert len(ids(page)) == 400
    page.fill("#search", "order-9999")
    assert ids(page) == ["s/order-9999"]
