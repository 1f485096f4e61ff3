"""The one way that anything is written outside an index."""
