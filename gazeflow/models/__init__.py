"""Stored models: their format, its migrations, and loading."""
