"""MLflow's mirror of the records."""
