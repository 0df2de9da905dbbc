"""Learned reconstructors: features, recipes, training and real-time inference."""
