"""Assertions turn a run into grades."""

from fairgate.assertions.assertion import Assertion
from fairgate.model.kinds import Kinds

KINDS = Kinds[Assertion](
    __name__,
    {
        "json_match": "data.JsonMatch",
        "json_schema": "data.JsonSchema",
        "judge": "judge.Judge",
        "expect_error": "limits.ExpectError",
        "max_cost": "limits.MaxCost",
        "max_latency": "limits.MaxLatency",
        "max_tokens": "limits.MaxTokens",
        "max_ttft": "limits.MaxTtft",
        "python": "scorer.Scorer",
        "similar": "similar.Similar",
        "contains": "text.Contains",
        "equals": "text.Equals",
        "non_empty": "text.NonEmpty",
        "not_contains": "text.NotContains",
        "regex": "text.Regex",
        "max_tool_calls": "tools.MaxToolCalls",
        "tools_called": "tools.ToolsCalled",
        "tools_forbidden": "tools.ToolsForbidden",
        "tools_succeeded": "tools.ToolsSucceeded",
        "trajectory": "trajectory.Trajectory",
        "verify": "verify.Verify",
    },
)
