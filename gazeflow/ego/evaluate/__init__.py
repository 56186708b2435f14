"""Heatmap metrics, scores and reports."""
