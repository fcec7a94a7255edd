import json
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.grading import call, calling, grade, outcome

import fairgate
from fairgate import Case, Suite, Trajectory

MATCHES = ("exact", "any_order", "in_order", "includes", "within")


def outcomes(cases, agent=None):
    """Each case's input is the agent's reply."""

    async def echo(input):
        return input

    suite = Suite(name="s", agent=fairgate.FunctionAgent(echo, **(agent or {})), cases=cases)
    return [case.trials[0].outcome for case in fairgate.run(suite).suites[0].cases]


@pytest.mark.parametrize(
    ("made", "passing"),
    [
        ("ab", set(MATCHES)),
        ("ba", {"any_order", "includes", "within"}),
        ("axb", {"in_order", "includes"}),
        ("bxa", {"includes"}),
        ("aab", {"in_order", "includes"}),
        ("bab", {"in_order", "includes"}),
        ("a", {"within"}),
        ("", {"within"}),
        ("x", set()),
    ],
)
def test_the_five_matches(made, passing):
    results = {m: outcome(Trajectory(["a", "b"], match=m), calling(*made)) for m in MATCHES}
    assert results == {match: "pass" if match in passing else "fail" for match in MATCHES}


@pytest.mark.parametrize(
    ("made", "passing"),
    [
        ({"id": 1, "to": {"city": "Lyon"}}, {"exact", "partial", "within", "ignore"}),
        ({"id": 1.0, "to": {"city": "Lyon", "zip": 1}}, {"partial", "ignore"}),
        ({"to": {}}, {"within", "ignore"}),
        ({"id": True, "to": {"city": "Lyon"}}, {"ignore"}),
    ],
)
def test_the_four_ways_to_compare_arguments(made, passing):
    wanted, reply = [call("ship", id=1, to={"city": "Lyon"})], calling(call("ship", **made))
    for rule in ("exact", "partial", "within", "ignore"):
        result = outcome(Trajectory(wanted, arguments=rule), reply)
        assert result == ("pass" if rule in passing else "fail"), rule


@pytest.mark.parametrize(
    ("rules", "result"),
    [
        ({"note": "ignore"}, "fail"),
        ({"note": "ignore", "ship": "ignore"}, "pass"),
        ({"*": "ignore", "ship": ["id", "to.city"]}, "pass"),
        ({"*": "ignore", "ship": ["id", "to"]}, "fail"),
        ({"note": "ignore", "ship": {"to": "partial"}}, "pass"),
        ({"note": "ignore", "ship": {"to.zip": "ignore"}}, "pass"),
        ({"note": "ignore", "ship": {"*": "partial", "to": "exact"}}, "fail"),
    ],
)
def test_rules_for_each_tool_and_field(rules, result):
    wanted = [call("ship", id=1, to={"city": "Lyon"}), call("note", text="a")]
    reply = calling(call("ship", id=1, to={"city": "Lyon", "zip": 1}), call("note", text="b"))
    assert outcome(Trajectory(wanted, arguments=rules), reply) == result


def test_only_filters_both_sides_and_mode_drops_failures():
    reply = calling("search", {"name": "book", "error": "full"}, "book")
    assert outcome(Trajectory(["think", "book"], only="book"), reply) == "fail"
    assert outcome(Trajectory(["think", "book"], only="book", mode="successful"), reply) == "pass"


def test_an_empty_list_means_no_calls():
    assert outcome(Trajectory(), calling(), expected=[]) == "pass"
    assert outcome(Trajectory(), calling("a"), expected=[]) == "fail"


def test_a_loose_expectation_does_not_take_the_call_that_a_tight_one_needs():
    loose_first = Trajectory(
        [call("a", x=1), call("a", x=1, y=2)], match="includes", arguments="partial"
    )
    assert outcome(loose_first, calling(call("a", x=1, y=2), call("a", x=1, y=3))) == "pass"


@pytest.mark.parametrize(
    ("wanted", "made", "feedback"),
    [
        (["a", "b"], ["a"], "`b` was never called"),
        (["a", "a"], ["a"], "`a` was called fewer times than expected"),
        (["a"], ["a", "b"], "a call of `b` was not expected"),
        (["a"], [{"name": "a", "error": "no"}], "`a` was called but never succeeded"),
        (["a", "b"], ["b", "a"], "the calls are out of order: `b` should come after `a`"),
        (
            [call("a", n=1, to="x")],
            [call("a", n=2, cc="y")],
            "`a` has other arguments: `cc` is not expected, `n` has another value, `to` is missing",
        ),
    ],
)
def test_feedback_names_the_first_thing_that_is_wrong(wanted, made, feedback):
    assert grade(Trajectory(wanted, mode="successful"), calling(*made)).feedback == feedback


def test_the_detail_has_both_sides_of_a_difference():
    result = grade(Trajectory([call("a", n=1), "b"]), calling(call("a", n=2), "b"))
    assert result.detail == {"missing": [call("a", n=1)], "unexpected": [call("a", n=2)]}


def test_arguments_that_were_not_kept_can_neither_pass_nor_fail():
    wanted = Trajectory([call("a", n=1)], actual="tool_calls[].name")
    assert outcome(wanted, calling(call("a", n=2))) == "evidence"
    assert outcome(wanted, calling("b")) == "fail"


def slow_but_plain(wanted, made, match, rule):
    def fits(want, got):
        ours, theirs = want.get("arguments", {}).items(), got["arguments"].items()
        agree = {"exact": ours == theirs, "partial": ours <= theirs, "within": ours >= theirs}
        return want["name"] == got["name"] and ("arguments" not in want or agree[rule])

    if match == "within":
        return any(all(map(fits, some, made)) for some in permutations(wanted, len(made)))
    if match in ("exact", "any_order") and len(wanted) != len(made):
        return False
    return any(
        all(fits(want, made[at]) for want, at in zip(wanted, places, strict=True))
        for places in permutations(range(len(made)), len(wanted))
        if match in ("any_order", "includes") or list(places) == sorted(places)
    )


_names = st.sampled_from("aaab")
_arguments = st.dictionaries(st.sampled_from("xy"), st.integers(1, 2))
_made = st.fixed_dictionaries({"name": _names, "arguments": _arguments})
_wanted = _made | st.fixed_dictionaries({"name": _names})


@given(
    st.lists(_wanted, max_size=4),
    st.lists(_made, max_size=5),
    st.sampled_from(["exact", "partial", "within"]),
)
def test_it_agrees_with_trying_every_pairing_and_no_prefix_contradicts_it(wanted, made, rule):
    replies = [calling(*made), *(calling(*made[:n], trace_complete=False) for n in range(6))]
    cases = [
        Case(f"{match} {at}", reply, assertions=[Trajectory(wanted, match=match, arguments=rule)])
        for match in MATCHES
        for at, reply in enumerate(replies)
    ]
    results = iter(outcomes(cases))
    for match in MATCHES:
        whole, *prefixes = (next(results) for _ in replies)
        assert whole == ("pass" if slow_but_plain(wanted, made, match, rule) else "fail"), match
        assert set(prefixes) <= {whole, "ungraded"}, match


@pytest.mark.parametrize(
    ("made", "results"),
    [
        ("a", "evidence evidence evidence evidence evidence"),
        ("ab", "evidence evidence pass pass evidence"),
        ("ba", "fail evidence evidence pass evidence"),
        ("x", "fail fail evidence evidence fail"),
    ],
)
def test_a_partial_trace_settles_what_it_can(made, results):
    reply = calling(*made, trace_complete=False)
    assert [outcome(Trajectory(["a", "b"], match=m), reply) for m in MATCHES] == results.split()


def test_a_long_trace_is_matched():
    wanted = [call("get", id=n) for n in range(2000)]
    made = [call("get", id=n, page=1) for n in reversed(range(1, 2000))]
    result = grade(Trajectory(wanted, match="any_order", arguments="partial"), calling(*made))
    assert result.detail == {"missing": [call("get", id=0)], "unexpected": []}


def test_agreement_with_agentevals(shared_data):
    rows = json.loads((shared_data / "trajectory-truth.json").read_text())["cases"]
    matches = {"strict": "exact", "unordered": "any_order", "superset": "includes"}
    rules = {"superset": "partial", "subset": "within"}

    def case(number, row):
        given = {"*": row["args_mode"], **row["args_overrides"]}
        assertion = Trajectory(
            [call(each["name"], **each["args"]) for each in row["expected"]],
            match=matches.get(row["mode"], "within"),
            arguments={k: rules.get(v, v) if isinstance(v, str) else v for k, v in given.items()},
        )
        return Case(str(number), calling(*row["actual"]), assertions=[assertion])

    results = outcomes([case(*each) for each in enumerate(rows)])
    differing = [r for r, got in zip(rows, results, strict=True) if (got == "pass") != r["verdict"]]
    assert len(rows) == 56
    # The one row with a note ignores the order of calls within a turn.
    assert differing == [row for row in rows if "note" in row]


def test_agreement_with_tau_bench(shared_data):
    def read(name):
        return map(json.loads, (shared_data / "tau-airline" / name).read_text().splitlines())

    expected = {case["id"]: case["expected"] for case in read("cases.jsonl")}
    writes = ["book_reservation", "cancel_reservation", "send_certificate"]
    writes += [f"update_reservation_{part}" for part in ("baggages", "flights", "passengers")]
    same_writes = [Trajectory(match="any_order", only=writes, mode="successful")]
    runs = list(read("runs.jsonl"))
    cases = [
        Case(str(n), {"messages": r["messages"]}, expected[r["case_id"]], assertions=same_writes)
        for n, r in enumerate(runs)
    ]
    results = outcomes(cases, {"tool_error_pattern": "^Error"})
    verdicts = ["pass" if run["verdict"] else "fail" for run in runs]
    assert len(runs) == 100
    assert sum(ours == theirs for ours, theirs in zip(results, verdicts, strict=True)) == 96
