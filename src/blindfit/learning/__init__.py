"""Learned reconstructors. Only the `training` package imports PyTorch or scikit-learn."""
