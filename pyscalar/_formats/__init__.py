"""Float formats as values, and rounding to them."""
