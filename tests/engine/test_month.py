"""One repository through a team's changes, in which each step builds on the last baseline."""

from support.actions_runner import Actions
from support.fake_github import FakeGitHub
from support.github_project import BREAKING, FILES, HARMLESS, MANIFEST, doing


def test_a_month_of_pull_requests_and_merges(tmp_path):
    with FakeGitHub() as github:
        actions = Actions(github, tmp_path, FILES)

        def propose(files):
            step = actions.run(actions.pull_request(files))
            [comment] = github.comments
            return step.exit_code, comment.body

        def merge(files=None):
            return actions.run(actions.push(files)).exit_code

        assert merge() == 0
        code, said = propose(BREAKING)
        assert code == 1
        assert "**`shop/refund`** passed on `main` and fails here" in said

        renamed = MANIFEST.replace("name: shop", "name: store")
        intended = BREAKING | {"fairgate.yml": renamed.replace("contains: refund", "contains: no")}
        code, said = propose(intended)
        assert code == 0
        assert "All 2 cases pass, but the evals changed" in said
        assert merge(intended) == 0

        # An outage at a merge costs neither the baseline nor the next pull request.
        assert merge(doing("raise ConnectionError('down')")) == 0
        code, said = propose(HARMLESS)
        assert code == 0
        assert "a service was unavailable (it was not graded on `main` either)" in said
        assert "steady at 100%" in said
        code, said = propose(doing("return 'yes, please'"))
        assert code == 1
        assert "**`store/refund`** passed on `main` (at " in said
