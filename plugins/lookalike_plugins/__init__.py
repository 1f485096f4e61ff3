"""The built-in features, models and searchers."""
