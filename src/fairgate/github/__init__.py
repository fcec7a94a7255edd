"""Everything that knows GitHub: the Action's inputs and events, the runner, and the REST API."""
