"""Readers and the Zarr store."""
