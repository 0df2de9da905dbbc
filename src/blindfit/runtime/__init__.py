"""What every layer needs: errors, safe files, compiled kernels and parallel work."""
