"""Matchers, which propose poses without visiting every window."""
