"""Which of this machine's devices train a study's networks."""

from collections.abc import Sequence

from lenet_bench.results.run import Run
from lenet_bench.studies.options import RunnerOptions


def choose_gpus(runs: Sequence[Run], options: RunnerOptions, workers: int) -> list[str]:
    """The devices that each take a worker; none if the CPU's `workers` are to train."""
    if options.device in ("auto", "cpu"):
        return []
    from lenet_bench.engines.torch.devices import check_device, cuda_devices

    check_device(options.device)
    return list(cuda_devices()) if options.device == "cuda" else [options.device]
