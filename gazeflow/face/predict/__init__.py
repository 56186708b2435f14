"""A stored face model, on new images."""
