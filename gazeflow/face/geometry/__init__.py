"""Angles, cameras and the face mesh."""
