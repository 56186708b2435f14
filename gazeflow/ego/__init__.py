"""The ego recipe: causal gaze heatmaps for first-person video."""
