"""A module for each file format, whose `FORMAT` is listed in `registry.py`."""
