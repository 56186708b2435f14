"""Rank statistics and their intervals."""
