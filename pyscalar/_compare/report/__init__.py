"""Outcomes as text and as HTML."""
