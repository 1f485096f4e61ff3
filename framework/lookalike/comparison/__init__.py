"""Two impressions of one thing, laid over each other."""
