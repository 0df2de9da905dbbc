"""Running any reconstructor over one shot or many."""
