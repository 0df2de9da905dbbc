"""The Grad–Shafranov solver, and the fit and the simulator built on it."""
