"""The built-in searchers."""
