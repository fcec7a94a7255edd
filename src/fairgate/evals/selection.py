from fairgate.evals.project import digest, named, shard_of

__all__ = ["digest", "named", "shard_of"]
