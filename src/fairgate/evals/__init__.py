"""Cases, an agent and assertions, ready to run."""
