"""Windows that are likely to hold an object, after Alexe, Deselaers and Ferrari (2012)."""
