"""Run cases through the whole engine, in an environment that holds only what a test gives it."""

from datetime import UTC, datetime

import anyio

from fairgate.engine.evaluate import Evaluation
from fairgate.evals.case import Case
from fairgate.evals.project import Project
from fairgate.evals.suite import Suite
from fairgate.llm.models import Anthropic, OpenAI
from fairgate.model.cancellation import Cancellation
from fairgate.model.report import Report
from fairgate.redact import Redactor
from fairgate.resources import Resources


def report_of(agent, cases, *assertions, environment=(), folder=None, in_container=False, **suite):
    """`cases` may be a number of them."""
    if isinstance(cases, int):
        cases = [Case(f"c{number}", f"q{number}") for number in range(cases)]
    prepared = Suite(name="s", agent=agent, cases=cases, assertions=assertions, **suite).prepared
    resources = Resources(environment=dict(environment), redactor=Redactor())
    resources.folder, resources.in_container = folder or resources.folder, in_container
    header = Report(started_at=datetime.now(UTC))
    evaluation = Evaluation(header, Project([prepared]), resources, None, Cancellation())
    return anyio.run(evaluation.evaluate)


def trials_of(*arguments, **options):
    return [case.trials[0] for case in report_of(*arguments, **options).suites[0].cases]


def trial_of(agent, *assertions, case=None, **options):
    return trials_of(agent, [case or Case("c", "question")], *assertions, **options)[0]


def ending(result):
    """Of a trial or an assertion: its outcome, or the cause if that is `ungraded`."""
    return result.cause if result.outcome == "ungraded" else result.outcome


def openai_at(server, **settings):
    return OpenAI(**{"model": "m", "base_url": server.url} | settings)


def anthropic_at(server, **settings):
    return Anthropic(**{"model": "m", "base_url": server.url} | settings)
