"""A paper's table, with ours beside it."""
