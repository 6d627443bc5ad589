"""The papers' claims, and the classical classifiers that they compare with."""
