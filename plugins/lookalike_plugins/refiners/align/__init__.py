"""Fit poses to the pixels, and tell the same thing from something like it."""
