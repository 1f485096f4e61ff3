"""An index on disk, and selections of its pictures and windows."""
