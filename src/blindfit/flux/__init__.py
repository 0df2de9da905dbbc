"""What a flux map implies: axis, X-points, boundary, shape and q."""
