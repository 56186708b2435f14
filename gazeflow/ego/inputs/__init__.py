"""What the encoder is given."""
