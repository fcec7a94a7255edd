import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairgate.model.run import ToolCall
from fairgate.render.diff import WIDTH, calls_diff, output_diff, unmatched_diff


def test_the_changed_part_of_a_megabyte_line_is_in_view():
    filler = "lorem ipsum " * 45_000
    old, new = output_diff(f"{filler}20 euros {filler}", f"{filler}90 euros {filler}", 14)
    assert old.startswith("- …")
    assert "20 euros" in old
    assert "90 euros" in new
    assert len(new) <= WIDTH + 2


def test_a_paragraph_is_compared_sentence_by_sentence():
    old = "Hello. I found it. It is late. It left on Monday. You get a refund. Goodbye."
    assert output_diff(old, old.replace("a refund", "nothing"), 14) == [
        "  … 3 unchanged lines",
        "  It left on Monday.",
        "- You get a refund.",
        "+ You get nothing.",
        "  Goodbye.",
    ]


def test_a_difference_in_white_space_can_be_seen():
    assert output_diff("42", "42\n", 14) == ['- "42"', '+ "42\\n"']


def test_data_is_compared_by_field_whatever_the_order_of_keys():
    stored = '{"total": 20, "items": [{"sku": "a"}], "note": null}'
    assert output_diff(stored, {"items": [{"sku": "b"}], "total": 20.0}, 14) == [
        '- items[0].sku: "a"',
        '+ items[0].sku: "b"',
        "- note: null",
    ]


def test_a_long_removal_leaves_room_for_what_replaced_it():
    assert output_diff("\n".join(map(str, range(500))), "Sorry", 14).count("+ Sorry") == 1


@given(*[st.text("ab .\n。", max_size=30)] * 2)
def test_a_diff_is_empty_only_for_equal_texts(old, new):
    signs = {line[0] for line in output_diff(old, new, 100)}
    assert bool(signs & {"-", "+"}) == (old != new)


def test_large_arguments_are_compared_down_to_the_field():
    def booking(number):
        flights = [{"number": f"HAT{n}", "date": "2024-05-20"} for n in (1, 2, number)]
        return ToolCall("book", {"user": "u1", "flights": flights, "cabin": "economy"})

    assert calls_diff([booking(3)], [booking(9)], 14) == [
        '  book(user="u1", cabin="economy",',
        '-     flights[2].number: "HAT3"',
        '+     flights[2].number: "HAT9"',
        "  )",
    ]


def test_a_call_that_now_fails_differs_and_its_id_or_result_does_not():
    old = [ToolCall("pay", {"n": 1})]
    assert calls_diff(old, [ToolCall("pay", {"n": 1.0}, id="c9", result="ok")], 14) == []
    assert calls_diff(old, [ToolCall("pay", {"n": 1}, failed=True)], 14) == [
        "- pay(n=1)",
        "+ pay(n=1) [failed]",
    ]


def test_a_missing_call_is_paired_with_the_most_similar_unexpected_one():
    made = [ToolCall("pay", {"to": "b", "n": 7}), ToolCall("pay", {"to": "a", "n": 2})]
    assert unmatched_diff([ToolCall("pay", {"to": "a", "n": 1})], made, 14) == [
        '- pay(to="a", n=1)',
        '+ pay(to="a", n=2)',
        '+ pay(to="b", n=7)',
    ]


def test_one_call_dropped_from_ten_thousand_is_one_line():
    old = [ToolCall("step", {"n": n}) for n in range(10_000)]
    assert calls_diff(old, old[:6000] + old[6001:], 14) == [
        "  … 5,999 unchanged calls",
        "  step(n=5999)",
        "- step(n=6000)",
        "  step(n=6001)",
        "  …",
    ]


def test_a_difference_past_the_window_is_announced():
    old = [ToolCall("step", {"n": n}) for n in range(1000)]
    assert calls_diff(old, old[1:-1], 14)[-1] == "  … more differences"


def test_a_failed_try_does_not_take_the_place_of_its_retry():
    old = [ToolCall("pay", {"card": "a"}, failed=True), ToolCall("pay", {"card": "b"})]
    assert calls_diff(old, [ToolCall("pay", {"card": "c"})], 14) == [
        '- pay(card="a") [failed]',
        '- pay(card="b")',
        '+ pay(card="c")',
    ]


def test_a_number_can_end_a_sentence_unless_it_begins_a_list_item():
    old = "It left in 2024. Steps:\n\n1. Wait"
    assert output_diff(old, old.replace("Wait", "Call"), 14) == [
        "  It left in 2024.",
        "  Steps:",
        "- 1. Wait",
        "+ 1. Call",
    ]


@pytest.mark.parametrize("filler", ["Same. ", "x", "\n"])
@pytest.mark.parametrize("place", [0, 19_999, 20_000, 59_990, 60_000])
def test_a_word_added_anywhere_in_a_long_text_is_the_one_addition(filler, place):
    old = (filler * 60_000)[:60_000]
    lines = output_diff(old, old[:place] + "NEW" + old[place:], 14)
    (added,) = [line for line in lines if line.startswith("+")]
    assert "NEW" in added
