"""The passes over the tensors, each of which merges exactly across pieces."""
