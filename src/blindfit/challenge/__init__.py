"""Entering and hosting the Fusion Equilibrium Challenge."""
