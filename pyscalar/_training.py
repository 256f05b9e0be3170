"""Rounding inside training code."""

__all__: list[str] = []
