"""NumPy and numba on plain arrays. Nothing here knows Dask or labels."""
