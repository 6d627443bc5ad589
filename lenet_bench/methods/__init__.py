"""The classifiers that section III-C of the 1998 paper sets beside its networks."""
