"""Float formats as values, and rounding to them."""

__all__: list[str] = []
