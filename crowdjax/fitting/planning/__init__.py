"""From a pilot fit: what a target costs in labels and in gold."""
