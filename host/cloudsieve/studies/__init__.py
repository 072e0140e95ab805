"""Papers' experiments, repeated on one runner."""
