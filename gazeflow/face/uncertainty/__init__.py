"""Factors, teachers, the other methods, and calibration."""
