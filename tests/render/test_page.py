"""The HTML report in a real browser. Needs the `browser` extra, and Chromium on PATH."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from support.results import NOW, gate
from support.scenarios import (
    LOOKUP,
    REFUND,
    RUN,
    SCENARIOS,
    check,
    escalates,
    recorded,
    run,
    suite_of,
)
from support.untrusted import TRICKS

from fairgate import render
from fairgate.model.record import TrendPoint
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

    def show(report, address="", width=1400):
        with file.open("w", encoding="utf-8") as page:
            page.writelines(render.html_pieces(report))
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(file.as_uri() + address)
        return tab

    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert set(seen) == {file.as_uri()}


def ids(page):
    return page.locator(".row .id").all_inner_texts()


def open_id(page):
    return page.locator("#case h2")


def part(page, title):
    return page.locator("#case section", has=page.locator("h3", has_text=title))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def one_case(show, *trials, before=None, **options):
    suite = suite_of("s", 1, {"a": trials[0]})
    suite.cases[0].trials = list(trials)
    base = before and recorded(suite_of("s", 1, {"a": before}))
    return show(gate(suite, base=base, **RUN), "#case=s/a", **options)


FAILS = check("contains", "it lacks the word")


def test_a_link_a_reload_and_back_all_give_the_same_view(show):
    page = show(SCENARIOS["one_regression"]())
    page.click("#filter-regressed")
    page.locator("#search").press_sequentially("late")
    page.click(".row")
    assert page.url.endswith("#case=refunds/late-parcel&q=late&filter=regressed")
    page.reload()
    expect(open_id(page)).to_have_text("refunds/late-parcel")
    expect(page.locator("#search")).to_have_value("late")
    for shown, query, pressed in ((1, "late", "Regressed"), (1, "", "Regressed"), (50, "", "All")):
        page.go_back()
        expect(page.locator("#search")).to_have_value(query)
        expect(page.locator("[aria-pressed=true]")).to_contain_text(pressed)
        expect(page.locator(".row")).to_have_count(shown)
        expect(open_id(page)).to_be_hidden()
    page.click("#blocking a")
    expect(open_id(page)).to_have_text("refunds/late-parcel")


def test_an_address_that_names_nothing_here_shows_the_overview(show):
    page = show(SCENARIOS["one_regression"](), "#case=gone&filter=constructor&left=%E0%A4")
    expect(page.locator("#overview")).to_be_visible()
    assert len(ids(page)) == 50


def test_the_keys_work_from_the_search_box_a_filter_and_a_clicked_row(show):
    page = show(SCENARIOS["one_regression"]())
    expect(page.locator("search #keys")).to_be_in_viewport()
    for leave in ("Enter", "ArrowDown"):
        page.keyboard.type("/429")
        press(page, leave)
        expect(page.locator(".row:focus .id")).to_have_text("refunds/gift-card")
        press(page, "j")
        expect(open_id(page)).to_have_text("refunds/no-receipt")
    press(page, "/", "Backspace", "Tab")
    page.select_option("#suite", "safety")
    press(page, "j", "j")
    expect(open_id(page)).to_have_text("safety/order-2")
    page.click("#filter-passed")
    press(page, "j")
    expect(open_id(page)).to_have_text("safety/order-3")
    page.locator(".row").nth(9).click()
    press(page, "k", "Escape")
    expect(page.locator("#overview")).to_be_visible()
    expect(page.locator(".row:focus .id")).to_have_text("safety/order-9")


def test_of_five_thousand_cases_only_those_reached_are_built(show):
    trial = run()
    page = show(gate(suite_of("s", 5000, usual=lambda: trial), **RUN))
    assert len(ids(page)) == 200
    page.locator(".row").nth(198).click()
    press(page, "j", "j", "j")
    expect(page.locator(".row:focus .id")).to_have_text("s/order-202")
    expect(page.locator(".row:focus")).to_be_in_viewport()
    page.fill("#search", "order-4999")
    assert ids(page) == ["s/order-4999"]


def test_on_a_phone_a_row_has_its_whole_id_its_change_and_its_trials(show):
    long = "refund-after-the-return-window-has-closed-for-a-customer-abroad-{}".format
    wordy = run(check("contains", "the reply leaves out internationalisation " * 3))
    cases = {long(number): wordy for number in range(30)}
    base = recorded(suite_of("s", 29, dict.fromkeys([*cases][1:], run()), times=4))
    after = suite_of("s", 30, cases, times=4)
    after.cases[0].input = after.cases[0].fingerprint = "new"
    page = show(gate(after, base=base, **RUN), width=390)
    rows = page.locator(".row")
    expect(rows.first).to_contain_text(re.compile(f"s/{long(1)}regressedblocks4/4 → 0/4"))
    expect(rows.last).to_contain_text("blocksnew0/4")
    clipped = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).length"
    assert page.locator("html, .row, .row > div").evaluate_all(clipped) == 0
    rows.nth(20).click()
    assert page.locator("html, #case").evaluate_all(clipped) == 0
    lines_of_word = """element => {
        const range = new Range(), text = element.firstChild;
        return [...text.data.matchAll(/\\w+/g)].map(word => {
            range.setStart(text, word.index); range.setEnd(text, word.index + word[0].length);
            return range.getClientRects().length;
        });
    }"""
    assert set(page.locator(".feedback").evaluate(lines_of_word)) == {1}
    for key in ("Escape", *["Shift+Tab"] * 8):
        press(page, key)
        bar, row = (page.locator(each).bounding_box() for each in ("search", ".row:focus"))
        assert bar["y"] + bar["height"] <= row["y"] <= 800 - row["height"]


def _openai(calls, results):
    made = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for id, name, given in calls
    ]
    answers = [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]
    return [{"role": "assistant", "content": None, "tool_calls": made}, *answers]


def _anthropic(calls, results):
    made = [{"type": "tool_use", "id": id, "name": name, "input": x} for id, name, x in calls]
    answers = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results]
    return [{"role": "assistant", "content": made}, {"role": "user", "content": answers}]


@pytest.mark.parametrize("wire", [_openai, _anthropic])
def test_a_conversation_pairs_parallel_calls_and_marks_the_one_at_fault(show, wire):
    calls = [("1", "lookup", {"id": "A17"}), ("2", "cancel", {"id": "B2"})]
    order = json.dumps({"id": "A17", "note": "two weeks late " * 6, "total": 20})
    messages = [
        {"role": "user", "content": "Where is it?"},
        *wire(calls, [("2", "cancelled"), ("1", order)]),
        {"role": "assistant", "content": "Done."},
    ]
    detail = {"missing": [], "unexpected": [{"name": "cancel", "arguments": {"id": "B2"}}]}
    made = [ToolCall(name, given, id) for id, name, given in calls]
    trial = run(check("contains", "a call too many", detail=detail), calls=made, messages=messages)
    page = one_case(show, trial, before=run(calls=made[:1]))
    talk = part(page, "Conversation")
    assert talk.locator(".turn").all_text_contents() == ["userWhere is it?", "assistantDone."]
    lookup, cancel = talk.locator(".call").all()
    expect(cancel).to_have_text('first departurefails containscancel(id="B2")cancelled')
    lookup.locator("summary").click()
    assert lookup.locator("pre").all_inner_texts() == [
        'lookup(id="A17")',
        json.dumps(json.loads(order), indent=2),
    ]
    page.get_by_role("button", name="The failing call").click()
    expect(cancel).to_be_in_viewport()


def test_cases_that_vary_stand_out_and_any_two_trials_can_be_compared(show):
    suite = suite_of("s", 2, {"never": escalates(), "a": run()}, times=4)
    suite.cases[1].trials = [run(FAILS, output=f"try {n}") for n in ("one", "two")]
    suite.cases[1].trials += [run(output=f"try {n}") for n in ("three", "four")]
    page = show(gate(suite, **RUN))
    page.click("#filter-varies")
    expect(page.locator(".row .badges")).to_have_text("blocksvaries2/4")
    page.click(".row")
    words = part(page, "Output").locator("del, ins")
    expect(words).to_have_text(["three", "one"])
    page.select_option("#left", "4")
    page.locator(".square").nth(1).click()
    page.reload()
    expect(words).to_have_text(["four", "two"])
    page.locator(".square").nth(3).click()
    expect(words).to_have_text(["two", "four"])


def test_what_the_baseline_cut_is_said_and_is_no_difference(show):
    calls = [ToolCall("step", {"n": n, "text": "long " * 200}) for n in range(60)]
    same = {"calls": calls, "output": "A sentence. " * 2000}
    page = one_case(show, run(FAILS, **same), before=run(**same))
    expect(page.locator("#case .changed")).to_have_count(0)
    for said in ("The same 50 calls", "only the first 50 calls", "10 later calls", "in part"):
        expect(part(page, "Tool calls")).to_contain_text(said)
    expect(part(page, "Output")).to_contain_text("only the start of a long output")


def test_a_diff_keeps_long_lines_whole_and_ignores_the_order_of_keys(show):
    start = "word " * 60
    before = run(output=f"{start}yes", calls=[ToolCall("pay", {"a": 1, "b": 2}), REFUND])
    after = [
        ToolCall("pay", {"b": 2, "a": 1.0}),
        replace(REFUND, arguments={"amount": 2, "id": "A17"}),
    ]
    page = one_case(show, run(FAILS, output=f"{start}no", calls=after), before=before)
    expect(part(page, "Output").locator(".changed > div")).to_have_text(
        [f"{start}yes", f"{start}no"]
    )
    expect(part(page, "Tool calls").locator("del, ins")).to_have_text(["20", "2"])


@pytest.mark.parametrize(
    ("expected", "given", "shown"), [(5, "5", ["5", '"5"']), ("a", "a\n", ['"a"', '"a\\n"'])]
)
def test_values_that_look_alike_are_quoted(show, expected, given, shown):
    page = one_case(show, run(check("contains", "no", detail={"expected": expected}), output=given))
    expect(page.locator(".assertion .changed > div")).to_have_text(shown)


def test_one_call_with_two_results_is_a_difference(show):
    page = one_case(show, run(), run(FAILS, calls=[LOOKUP, replace(REFUND, result="declined")]))
    expect(page.locator(".changed .result")).to_have_text(["ok", "declined"])


def test_the_trend_shows_a_fall(show):
    rates = [94, 96, 98, 100, 99, 98, 97, 96, 95]
    trend = [TrendPoint("a" * 40, NOW, rate / 100, 100, 100) for rate in rates]
    page = show(replace(SCENARIOS["clean"](), trend=trend))
    expect(page.locator("figcaption")).to_contain_text("94% → 95%, down from 100%")
    peak, last = (page.locator("circle").nth(at).bounding_box()["y"] for at in (3, 8))
    assert last - peak > page.locator("svg").bounding_box()["height"] / 2


def test_search_covers_what_is_shown_marks_it_and_starts_at_the_first(show):
    cases = {f"c{number}": run(FAILS) for number in range(40)}
    cases["expects"] = run(check("contains", "it differs", detail={"expected": {"fruit": "kiwi"}}))
    cases["deep"] = run(calls=[ToolCall("find", {}, result="pad " * 900 + "Kiwi")] + [REFUND] * 40)
    suite = suite_of("s", 43, cases, times=2)
    suite.cases[42].trials = [run(), run(calls=[ToolCall("find", result='{"a": "k\\u0069wi"}')])]
    page = show(gate(suite, **RUN))
    page.locator(".row").nth(39).click()
    page.fill("#search", "lacks")
    expect(page.locator(".row").first).to_be_in_viewport()
    page.fill("#search", "KIWI")
    assert ids(page) == ["s/expects", "s/deep", "s/order-43"]
    expect(open_id(page)).to_have_text("s/c39")
    expect(page.locator(".row mark")).to_have_text(["kiwi", "Kiwi", "kiwi"])
    for key in ("Enter", "j", "j"):
        press(page, key)
        expect(page.locator("#case mark").first).to_be_in_viewport()


def test_rows_show_advisory_changes_and_counts_follow_the_suite(show):
    page = show(SCENARIOS["one_regression"]())
    expect(page.locator(".row .advisory")).to_have_text("Advisory: judge now fails")
    expect(page.locator("#filter-passed")).to_have_text("Passed 47")
    page.select_option("#suite", "safety")
    expect(page.locator(".chip")).to_have_text(["All 20", "Passed 20"])
    page.fill("#search", "colleague")
    expect(page.get_by_text("No case matches.")).to_be_visible()


@pytest.mark.parametrize(
    ("output", "said"), [(None, "null"), ("", "empty"), (" ", "only white space")]
)
def test_a_value_that_shows_as_nothing_says_so(show, output, said):
    page = one_case(show, run(FAILS, output=output))
    expect(part(page, "Output").locator(".blank")).to_have_text(said)


@pytest.mark.parametrize("name", ["one_regression", "too_few_graded", "broken_build", "new_model"])
def test_no_backtick_is_left_over(show, name):
    page = show(SCENARIOS[name]())
    assert "`" not in page.inner_text("body")
    press(page, "j")
    assert "`" not in page.inner_text("#case")


def test_the_control_the_model_calls_and_the_request_that_differed(show):
    page = show(SCENARIOS["blamed"](), "#case=refunds/late-parcel")
    expect(page.locator("#case header")).to_contain_text(
        re.compile(r"on main, 0 of \d+ here, side")
    )
    expect(part(page, "Tool calls").locator(".legend > div")).to_have_text(
        ["Pair 1, main: passed", "Pair 1, here: failed"]
    )
    expect(part(page, "First request").locator("del, ins")).to_have_text(["Refund", "Escalate"])
    page.locator(".square").last.click()
    assert re.search(r"left=base-(\d+)&right=head-\1$", page.url)
    page.select_option("#right", "1")
    calls = part(page, "Model calls").locator(".right .model-call")
    expect(calls).to_contain_text(["replayed", "live"])


def test_text_from_an_agent_stays_text(show):
    markup = '</script><script>console.log(1)</script><img src="x.png"><a href="x">a</a><!--'
    text = markup + "".join(TRICKS)
    calls, messages = [ToolCall(text, {text: 2**64 + 1})], [{"role": text, "content": text}, text]
    trial = run(check("contains", text), output=text, calls=calls, messages=messages, log=text)
    base = recorded(suite_of(markup, 1, {text: run()}))
    fields = RUN | {"base_branch": markup, "warnings": [text]}
    page = show(gate(suite_of(markup, 1, {text: trial}), base=base, **fields))
    page.click("#blocking a")
    expect(open_id(page)).to_be_visible()
    assert page.locator("img, iframe, a:not([href^='#'])").count() == 0
    assert page.locator("script").count() == 2
    assert part(page, "Log").locator("pre").text_content() == text
    expect(part(page, "Tool calls")).to_contain_text(str(2**64 + 1))


def test_it_follows_the_light_or_dark_theme(show):
    page = show(SCENARIOS["clean"]())
    for scheme, colour in (("dark", "rgb(16, 20, 24)"), ("light", "rgb(255, 255, 255)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
