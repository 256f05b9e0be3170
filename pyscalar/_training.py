"""Rounding inside training code."""
