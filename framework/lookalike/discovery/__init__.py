"""Finding what recurs in a collection, with no query."""
