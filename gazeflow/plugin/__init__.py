"""Components, and the hooks that register them."""
