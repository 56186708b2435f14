"""The ways to run a deployed network, and choosing among them."""
