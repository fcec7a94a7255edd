"""Start, talk to and end child processes."""
