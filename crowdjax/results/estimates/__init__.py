"""Means, quantiles and shares of groups of tasks, and the error to expect of a consensus."""
