"""The user's own data: class folders, .npz, IDX and CSV files, and what a plugin returns."""
