from fairgate.model.evals import Files

__all__ = ["Files"]
