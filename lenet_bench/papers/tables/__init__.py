"""Every published figure that `reproduce` checks, with the recipe that is held to it."""
