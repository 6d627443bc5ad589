"""From a recipe to a plain list of layers, with its counts and initial weights."""
