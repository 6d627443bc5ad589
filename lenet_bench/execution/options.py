"""How runs are to be computed, and so which records may stand in for them."""

from dataclasses import dataclass, field

from lenet_bench.data.sources import DataOptions
from lenet_bench.engines.choice import ENGINES, METHODS, engine_for
from lenet_bench.errors import InputError, unknown
from lenet_bench.results.record import Record
from lenet_bench.results.run import Run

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
    training: bool = True
    """If not, only evaluations are computed, from the weights that there are."""

    def __post_init__(self) -> None:
        engines = ["auto", *(name for name, can in ENGINES.items() if can.networks)]
        if self.engine not in engines:
            raise InputError(unknown("engine", self.engine, engines))
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"--workers must be from 1 to {MAX_WORKERS}, not {self.workers}")
        if self.workers and self.scheduler:
            raise InputError("--workers counts local processes; leave it out with --scheduler")
        if not self.allows_gpus and self.device not in ("auto", "cpu"):
            raise InputError(
                f"the {self.engine} engine runs on the CPU alone; "
                f"leave out --engine to use {self.device}"
            )

    @property
    def allows_gpus(self) -> bool:
        return self.engine == "auto" or ENGINES[self.engine].gpus

    def engine_for(self, run: Run, device: str) -> str:
        """On a CPU, `auto` depends on the recipe alone."""
        return METHODS if run.method and run.trains else engine_for(run.recipe, self.engine, device)

    def accepts(self, record: Record) -> bool:
        """Whether a usable record stands in for its run."""
        if self.force or record.status == "failed":
            return False
        asked = {"engine": self.engine, "device": self.device.partition(":")[0]}
        return bool(record.method) or all(
            value in ("auto", record.provenance[name]) for name, value in asked.items()
        )
