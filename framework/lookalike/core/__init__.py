"""Plain values that every other part shares: boxes, queries, hits and errors."""
