"""Golden vectors: each stage's inputs and expected outputs, for testing other implementations."""
