"""What every stage of a training job has at hand, and what the job gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hashlearn.cluster.communicator import Alone, Communicator
from hashlearn.errors import ClusterError
from hashlearn.jobs.progress import Progress
from hashlearn.model.model import Model
from hashlearn.parallel import available_threads
from hashlearn.read.data import Data
from hashlearn.settings import PERCEPTRONS, Settings


class Saving(NamedTuple):
    every: int  # rows of the input
    save: Callable[[Model], None]


@dataclass(frozen=True)
class Job:
    data: Data
    settings: Settings
    resume: Model | None = None  # this very model goes on learning
    saving: Saving | None = None
    validation: Data | None = None
    cache_folder: Path | None = None
    checkpoint: Path | None = None
    progress: Progress = field(default_factory=Progress)
    deadline: float | None = None  # seconds to wait for another worker
    cluster: Communicator = field(default_factory=Alone)

    @property
    def solver(self) -> str:
        return self.settings.solver or ("online" if self.implies_online else "hybrid")

    @property
    def implies_online(self) -> str | None:
        """The option that only the online solver can serve, if one was given."""
        update = self.settings.update
        reasons = {"--resume": self.resume, "--save-every": self.saving, f"--update {update}": update in PERCEPTRONS}
        return next((name for name, given in reasons.items() if given), None)

    @property
    def threads(self) -> int:
        return self.settings.threads or available_threads()

    @property
    def skip_bad_rows(self) -> bool:
        return self.data.reading.skip_bad_rows


class Trained(NamedTuple):
    model: Model
    report: dict[str, Any]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C came while there was already a usable model."""

    def __init__(self, model: Model) -> None:
        self.model = model


class Abandoned(ClusterError):
    """The job failed after the workers had learned something together."""

    def __init__(self, cause: ClusterError, checkpoint: Model) -> None:
        super().__init__(str(cause))
        self.checkpoint = checkpoint
