"""Exact, fast LeNets for benchmarks and ablations with honest verdicts."""
