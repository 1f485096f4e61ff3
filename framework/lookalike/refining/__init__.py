"""A second look at the best windows: better boxes, and a better order."""
