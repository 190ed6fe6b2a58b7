"""The five things that anyone can add, and the registry that finds them by name."""
