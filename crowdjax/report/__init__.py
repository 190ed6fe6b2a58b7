"""One offline page about a fit, for someone who has not read the papers."""
