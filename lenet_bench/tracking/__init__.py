"""A copy of the records in MLflow.

`study` and `paper` say which runs an experiment should have, as `entries`. The `tracker` sends
these to a process of its own, in which the `mirror` writes them with MLflow's client.
"""
