"""Suites and cases, resolved once for every caller, and how two sets of them differ."""
