"""Cells on disk, and how they are kept in step with a folder."""
