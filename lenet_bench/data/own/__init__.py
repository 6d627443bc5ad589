"""The user's own data: pictures, arrays and tables, and what a plugin returns."""
