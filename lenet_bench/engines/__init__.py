"""Two implementations of the mathematics, behind one protocol."""
