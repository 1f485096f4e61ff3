"""Segment Anything 2 (Ravi et al. 2024), prompted with a box."""
