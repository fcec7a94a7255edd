"""The objects in GitHub's replies, with every field that its description requires."""

TIME = "2026-01-01T00:00:00Z"
BOT = "github-actions[bot]"


def _urls(url, names):
    return {f"{name}_url": f"{url}/{name}" for name in names.split()}


def user(api, login):
    url = f"{api}/users/{login}"
    names = "avatar events followers following gists html organizations received_events repos"
    return _urls(url, f"{names} starred subscriptions") | {
        "id": 1,
        "node_id": "U",
        "login": login,
        "type": "Bot" if login.endswith("[bot]") else "User",
        "url": url,
        "gravatar_id": "",
        "site_admin": False,
    }


def profile(api, login):
    return (
        user(api, login)
        | dict.fromkeys(["bio", "blog", "company", "email", "hireable", "location", "name"])
        | dict.fromkeys(["followers", "following", "public_gists", "public_repos"], 0)
        | dict.fromkeys(["created_at", "updated_at"], TIME)
    )


def repository(api, full_name, id):
    url = f"{api}/repos/{full_name}"
    names = """archive assignees blobs branches clone collaborators comments commits compare
        contents contributors deployments downloads events forks git git_commits git_refs git_tags
        hooks html issue_comment issue_events issues keys labels languages merges milestones
        notifications pulls releases ssh stargazers statuses subscribers subscription svn tags
        teams trees"""
    flags = "archived disabled has_downloads has_issues has_pages has_projects has_wiki private"
    counts = "forks forks_count open_issues open_issues_count size stargazers_count watchers"
    owner, name = full_name.split("/")
    return (
        _urls(url, names)
        | dict.fromkeys([*flags.split(), "fork"], False)
        | dict.fromkeys([*counts.split(), "watchers_count"], 0)
        | dict.fromkeys(["description", "homepage", "language", "license", "mirror_url"])
        | dict.fromkeys(["created_at", "pushed_at", "updated_at"], TIME)
        | {"id": id, "node_id": "R", "name": name, "full_name": full_name, "url": url}
        | {"owner": user(api, owner), "default_branch": "main"}
    )


def branch(ref, sha, repo):
    label = f"{repo['owner']['login']}:{ref}"
    return {"label": label, "ref": ref, "sha": sha, "repo": repo, "user": repo["owner"]}


def pull(number, state, head, base):
    url = f"{base['repo']['url']}/pulls/{number}"
    links = "comments commits html issue review_comment review_comments statuses"
    counts = "additions changed_files comments commits deletions review_comments"
    nulls = "assignee auto_merge body closed_at merge_commit_sha merged_at merged_by milestone"
    return (
        _urls(url, f"{links} diff patch")
        | dict.fromkeys(counts.split(), 0)
        | dict.fromkeys([*nulls.split(), "mergeable"])
        | dict.fromkeys(["locked", "maintainer_can_modify", "merged"], False)
        | dict.fromkeys(["created_at", "updated_at"], TIME)
        | {"_links": {name: {"href": url} for name in [*links.split(), "self"]}}
        | {"id": number, "node_id": "P", "number": number, "url": url, "state": state}
        | {"head": head, "base": base, "user": head["user"], "title": "A change", "labels": []}
        | {"author_association": "NONE", "mergeable_state": "unknown"}
    )


def comment(api, repository_url, id, number, author, body):
    url = f"{repository_url}/issues/comments/{id}"
    return (
        {"id": id, "node_id": "C", "url": url, "html_url": url, "body": body}
        | {"issue_url": f"{repository_url}/issues/{number}", "user": user(api, author)}
        | dict.fromkeys(["created_at", "updated_at"], TIME)
    )


def check_run(repository_url, id, sent):
    url = f"{repository_url}/check-runs/{id}"
    output = sent["output"]
    echoed = ["name", "head_sha", "status", "conclusion", "details_url", "external_id"]
    return {name: sent.get(name) for name in echoed} | {
        "id": id,
        "node_id": "K",
        "url": url,
        "html_url": url,
        "started_at": TIME,
        "completed_at": TIME,
        "check_suite": {"id": 1},
        "app": None,
        "pull_requests": [],
        "output": {
            "title": output["title"],
            "summary": output["summary"],
            "text": output.get("text"),
            "annotations_count": len(output.get("annotations", ())),
            "annotations_url": f"{url}/annotations",
        },
    }
