"""The built-in video data sets."""
