"""A stored ego model, on new video."""
