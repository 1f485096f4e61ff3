"""Labelled boxes, kept beside an index."""
