"""Classifiers and clustering, as scikit-learn estimators."""
