"""Runs in, records out: the runner, its workers, and where they run."""
