"""A policy run against recorded labels."""
