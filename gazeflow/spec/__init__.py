"""YAML to a validated spec."""
