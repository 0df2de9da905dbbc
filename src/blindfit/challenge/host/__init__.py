"""Running a benchmark: curate, split, bundle, board and verify."""
