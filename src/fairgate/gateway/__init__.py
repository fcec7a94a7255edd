"""Stand between an agent and its model: see each call, and replay those that have not changed."""
