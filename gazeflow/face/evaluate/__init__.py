"""Face metrics, scores and reports."""
