from fairgate.llm.clients import Embedder

__all__ = ["Embedder"]
