"""Gate pull requests on an AI agent's evals."""
