"""Our models and policies on every real set."""
