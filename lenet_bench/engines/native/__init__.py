"""Fused CPU kernels. Nothing here imports torch."""
