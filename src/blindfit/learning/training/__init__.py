"""From labelled shots to a model folder."""
