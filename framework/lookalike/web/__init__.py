"""The page on which people draw boxes, and the local server behind it."""
