from fairgate.traces.calls import mark_errors, size_of

__all__ = ["mark_errors", "size_of"]
