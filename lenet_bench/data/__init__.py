"""Data sets as arrays: loading, preprocessing, distortions and photos."""
