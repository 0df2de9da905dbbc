"""Locks for libraries that are not thread-safe."""

import threading

# The HDF5 library under NetCDF-4 must be used by one thread at a time.
NETCDF_LOCK = threading.RLock()
