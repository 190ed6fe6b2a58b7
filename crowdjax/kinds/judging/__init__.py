"""How the built-in kinds judge workers, and fits, from the labels alone."""
