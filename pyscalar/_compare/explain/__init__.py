"""The faults that explain a failure."""
