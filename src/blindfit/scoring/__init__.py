"""The challenge metric, with its bootstrap intervals."""
