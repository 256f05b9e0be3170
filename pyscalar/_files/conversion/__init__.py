"""Writing a checkpoint again, in another dtype or quantized, as a model that still works."""
