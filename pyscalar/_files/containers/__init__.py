"""A reader for each kind of file that stores named tensors."""
