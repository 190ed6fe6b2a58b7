"""Scores: running estimates of tasks and workers, and what one more label is worth."""
