"""From frames to rows: sources, stages and writers."""
