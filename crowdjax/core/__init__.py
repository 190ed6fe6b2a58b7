"""What every layer shares: labels, a model's data and program, posteriors, and the protocols."""
