"""One person's correction to a model, and the screen that they look at."""
