"""The one epoch loop: random streams, schedule, evaluation and divergence."""
