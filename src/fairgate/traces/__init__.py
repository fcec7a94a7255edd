"""Messages, events, replies and spans into calls, text and usage."""
