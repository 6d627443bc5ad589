from lenet_bench.results.tracking import TrackingOptions

__all__ = ["TrackingOptions"]
