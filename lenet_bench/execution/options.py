"""How runs are to be computed, and so which records may stand in for them."""

from dataclasses import dataclass, field

from lenet_bench.data.sources import DataOptions
from lenet_bench.engines.choice import without_kernel
from lenet_bench.errors import InputError, unknown
from lenet_bench.results.record import Record
from lenet_bench.results.run import Run

ENGINES = ("auto", "native", "torch")
MAX_WORKERS = 1024


@dataclass(frozen=True)
class RunnerOptions:
    data: DataOptions = field(default_factory=DataOptions)
    workers: int | None = None
    """Local processes; one a core if None."""
    engine: str = "auto"
    device: str = "auto"
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers take the place of local ones."""
    force: bool = False
    """Compute runs again even if they have records."""

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise InputError(unknown("engine", self.engine, ENGINES))
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"--workers must be from 1 to {MAX_WORKERS}, not {self.workers}")
        if self.workers and self.scheduler:
            raise InputError("--workers counts local processes; leave it out with --scheduler")
        if self.engine == "native" and self.device not in ("auto", "cpu"):
            raise InputError(
                f"the native engine runs on the CPU alone; leave out --engine to use {self.device}"
            )

    def engine_for(self, run: Run, device: str) -> str:
        """`native`, `torch` or `method`. On a CPU, `auto` depends on the recipe alone."""
        if run.method and run.trains:
            return "method"
        missing = without_kernel(run.recipe)
        if missing and self.engine == "native":
            raise InputError(f"no native kernel for {', '.join(missing)}; leave out --engine")
        return "torch" if missing or self.engine == "torch" or device != "cpu" else "native"

    def accepts(self, record: Record) -> bool:
        """Whether a usable record stands in for its run."""
        if self.force or record.status == "failed":
            return False
        asked = {"engine": self.engine, "device": self.device.partition(":")[0]}
        return bool(record.method) or all(
            value in ("auto", record.provenance[name]) for name, value in asked.items()
        )
