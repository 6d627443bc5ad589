"""A study's figures, one module for each kind of question."""
