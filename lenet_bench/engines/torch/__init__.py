"""The readable reference, on any device."""
