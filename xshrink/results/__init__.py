"""Labelled results about pairs of genes."""
