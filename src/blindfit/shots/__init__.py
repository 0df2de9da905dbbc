"""Shots: reading them from every source, and aligning their signals to frames."""
