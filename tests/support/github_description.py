"""Hold the fake GitHub, and what fairgate sends it, to GitHub's published OpenAPI description."""

import json
import re
from functools import cache
from pathlib import Path

DATA = Path(__file__).parents[2] / ".cache" / "github"
ABSENT = "run scripts/fetch-github-data for GitHub's published data"


@cache
def published(name):
    """`openapi` or `webhooks`, or None where it was not fetched."""
    path = DATA / f"{name}.json"
    return json.loads(path.read_bytes()) if path.exists() else None


def violations(call):
    """How one request and its reply depart from the description."""
    operation = published("openapi")["paths"].get(call.route, {}).get(call.method.lower())
    if operation is None:
        return [f"{call.method} {call.path} is not described"]
    parameters = map(_follow, operation.get("parameters", ()))
    known = {each["name"]: each["schema"] for each in parameters if each["in"] == "query"}
    query = {name: int(text) if text.isdecimal() else text for name, text in call.query.items()}
    found = _errors({"properties": known}, query, closed=True)
    if "requestBody" in operation:
        found += _errors(_body_schema(operation["requestBody"]), call.body, closed=True)
    described = operation["responses"].get(str(call.status))
    if described and "content" in _follow(described):
        found += _errors(_body_schema(described), call.reply)
    elif not described and call.status and call.status < 400:
        # Refusals and outages can answer any call, and most go unlisted.
        found.append(f"{call.status} is not described")
    return [f"{call.method} {call.route}: {each}" for each in found]


def _body_schema(part):
    return _follow(part)["content"]["application/json"]["schema"]


def _follow(node):
    while "$ref" in node:
        _, kind, name = re.findall(r"/([^/]+)", node["$ref"])
        node = published("openapi")["components"][kind][name]
    return node


def _errors(schema, value, closed=False):
    from jsonschema import Draft4Validator

    validator = Draft4Validator(_json_schema(schema, closed))
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)]


def _json_schema(node, closed):
    """OpenAPI 3.0's dialect as JSON Schema. `closed` refuses the fields that it does not name."""
    node = dict(_follow(node))
    if "properties" in node:
        node["properties"] = {k: _json_schema(v, closed) for k, v in node["properties"].items()}
        if closed:
            node["additionalProperties"] = False
    for name in node.keys() & {"items", "additionalProperties"}:
        if isinstance(node[name], dict):
            node[name] = _json_schema(node[name], closed)
    for name in node.keys() & {"allOf", "anyOf", "oneOf"}:
        node[name] = [_json_schema(each, closed=False) for each in node[name]]
    return {"anyOf": [{"type": "null"}, node]} if node.pop("nullable", False) else node
