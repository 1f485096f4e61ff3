"""Detect classes of objects with an ensemble of exemplars."""

from lookalike.detection.detections import Detection, records, render, save
from lookalike.detection.detector import Detector, Scores

__all__ = ["Detection", "Detector", "Scores", "records", "render", "save"]
