"""Blocked Gibbs samplers, which read the labels through the closed forms' packed rows."""
