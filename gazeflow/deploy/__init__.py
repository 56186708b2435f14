"""From a run folder to predictions on new footage."""
