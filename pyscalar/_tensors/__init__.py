"""Tensors that are not one block of CPU memory: sparse, quantized and device ones."""
