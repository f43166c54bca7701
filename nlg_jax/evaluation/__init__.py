"""Scores for generated text, and the report that shows them."""
