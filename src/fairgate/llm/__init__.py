"""Chat and embedding clients."""
