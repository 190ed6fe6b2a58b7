"""The papers' experiments and ours, and the benchmarks. docs/experiments.md is their manual."""
