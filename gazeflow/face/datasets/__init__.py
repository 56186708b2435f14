"""The built-in face data sets."""
