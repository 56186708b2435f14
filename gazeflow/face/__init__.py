"""The fiud recipe: gaze and its uncertainty from face images."""
