"""Pipelines from expression data to a network."""
