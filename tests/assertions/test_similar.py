"""The `similar` assertion, with functions and with an embeddings endpoint on loopback."""

import math
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from support.evaluating import ending, openai_at, trial_of, trials_of
from support.servers import HANG, Reply, Server, api_error, embeddings, openai_stream

from fairgate.assertions.assertion import Inherited
from fairgate.assertions.similar import Similar, cosine
from fairgate.evals.case import Case

VECTORS = {"cat": [1, 0], "kitten": [4, 3], "dog": [3, 4], "anti": [-2, 0], "void": [0, 0]}


async def echo(input):
    return input


def embed(texts):
    return [VECTORS[text] for text in texts]


def compared(output, model=embed, **options):
    assertion = Similar("cat", model=model, **options)
    return trial_of(echo, assertion, case=Case("c", output)).assertions[1]


@pytest.mark.parametrize(
    ("output", "threshold", "outcome", "score", "raw"),
    [
        ("kitten", None, "pass", 0.8, 0.8),
        ("dog", None, "fail", 0.6, 0.6),
        ("dog", 0.6, "pass", 0.6, 0.6),
        ("anti", None, "fail", 0, -1),
        ("void", None, "fail", 0, 0),
        (" ", None, "fail", 0, 0),
        (None, None, "fail", 0, 0),
    ],
)
def test_the_score_is_the_cosine_clamped_at_0(output, threshold, outcome, score, raw):
    result = compared(output, threshold=threshold)
    assert (result.outcome, result.score, result.detail) == (outcome, score, {"cosine": raw})


def test_feedback_gives_the_figures():
    assert compared("dog").feedback == "similarity to `cat` is 0.6, under the threshold of 0.7"


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1).filter(any))
def test_equal_texts_reach_a_threshold_of_1(vector):
    assert cosine([vector, vector]) == 1


def test_it_is_advisory_unless_required_and_takes_the_cases_expected():
    case = Case("c", "dog", "cat")
    assert trial_of(echo, Similar(model=embed), case=case).outcome == "pass"
    assert trial_of(echo, Similar(model=embed, required=True), case=case).outcome == "fail"


@pytest.mark.parametrize(
    "vectors",
    [
        None,
        [[1]],
        [[1], [1], [1]],
        [[1], [1, 0]],
        [[], []],
        [[1], [math.nan]],
        [[1], [math.inf]],
        [[1], ["1"]],
        [[1], [True]],
    ],
)
def test_bad_vectors_are_ungraded(vectors):
    result = compared("dog", lambda texts: vectors)
    assert (ending(result), result.score) == ("judge", None)


def test_a_function_that_raises_is_ungraded():
    assert ending(compared("unknown")) == "judge"


def test_it_needs_an_embedding_model():
    with pytest.raises(ValidationError, match="model"):
        Similar("cat")
    with pytest.raises(ValidationError, match="should be `openai"):
        Similar("cat", model={"anthropic": {"model": "m"}})


def test_an_endpoint_gets_both_texts_and_its_tokens_are_counted_apart():
    with Server(embeddings(VECTORS)) as server:
        model = openai_at(server, api_key="k", request={"dimensions": 2})
        trial = trial_of(echo, Similar("cat", model=model), case=Case("c", "kitten"))
    (request,) = server.requests
    assert (request.path, request.headers["authorization"]) == ("/embeddings", "Bearer k")
    assert request.json == {"model": "m", "dimensions": 2, "input": ["cat", "kitten"]}
    assert (trial.assertions[1].score, trial.usage, trial.judge_usage.tokens) == (0.8, None, 7)


@pytest.mark.parametrize(
    "reply", [api_error(400, "too long"), {"data": []}, {"error": "x"}, "<p>", openai_stream("a")]
)
def test_an_endpoint_that_gives_no_vectors_is_ungraded(reply):
    with Server(reply) as server:
        assert ending(compared("dog", openai_at(server))) == "judge"


def test_a_dead_endpoint_is_left_alone():
    with Server(Reply("down", 500)) as server:
        trials = trials_of(echo, 30, Similar("cat", model=openai_at(server)))
    assert {(trial.outcome, ending(trial.assertions[1])) for trial in trials} == {("pass", "judge")}
    assert len(server.requests) == 5


def test_the_deadline_reaches_the_endpoint():
    with Server(HANG) as server:
        trial = trial_of(echo, Similar("cat", model=openai_at(server), required=True), timeout=0.3)
    assert ending(trial) == "timeout"


def test_a_named_function_runs_in_a_worker_and_may_return_an_array(tmp_path):
    (tmp_path / "vectors.py").write_text(
        "class Array:\n"
        "    def tolist(self): return [[1, 0], [4, 3]]\n"
        "def embed(texts): return Array()\n"
    )
    assertion = Similar("cat", model="vectors:embed", interpreter=sys.executable)
    assert trial_of(echo, assertion, folder=tmp_path).assertions[1].score == 0.8
    assert "vectors" not in sys.modules


def test_editing_a_named_function_changes_the_fingerprint():
    def fingerprint(source, interpreter=None):
        suite = Inherited(interpreter=interpreter, read_file=lambda path: source)
        return Similar("cat", model="vectors:embed").inherit(suite).fingerprint

    one, two = b"def embed(t): return 1", b"def embed(t): return 2"
    assert fingerprint(one) == fingerprint(one, "python3") != fingerprint(two)
