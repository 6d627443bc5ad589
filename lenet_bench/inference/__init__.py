"""Stored networks put to use, and users' modules read."""
