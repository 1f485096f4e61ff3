"""Keypoints in an inverted file, which find the same thing at any size and angle."""
