"""XLA literals, and the files that hold them."""
