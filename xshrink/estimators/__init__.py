"""Shrinkage estimators on labelled data."""
