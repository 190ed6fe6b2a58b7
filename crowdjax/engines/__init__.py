"""Algorithms that fit any program, and what closed forms share with them."""
