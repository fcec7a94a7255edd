from fairgate.process.children import Command, explain_failure, last_words

__all__ = ["Command", "explain_failure", "last_words"]
