"""`train --join` and `train --mpi`: this process is one worker, and something else has started the others."""

import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hashlearn.cli.options import Given
from hashlearn.cluster.communicator import Communicator, Superseded, Venue, gathered_json
from hashlearn.cluster.link import Link, Membership
from hashlearn.cluster.mpi import Ranks
from hashlearn.cluster.wire import Address, secret_from_environment
from hashlearn.errors import InputError, quoted
from hashlearn.jobs.job import Job, Trained
from hashlearn.model.model import Model
from hashlearn.parallel import available_threads
from hashlearn.read.data import Data
from hashlearn.workers.opening import agree, own_part, refuse_for_workers, terms_of
from hashlearn.workers.shard import as_bytes
from hashlearn.workers.working import naming_true_lines, working_on


class Ending(NamedTuple):
    """Saving and testing are part of the job: a worker that is lost during them is replaced as at any other time."""

    output: Path | None
    test: Data | None
    conclude: Callable[[Trained, Path | None, Data | None, Communicator], Trained]


@contextmanager
def as_rank(given: Given) -> Iterator[Ranks]:
    """An error on one rank must end the others, which would wait for it for ever."""
    ranks = Ranks(given["deadline"])
    given["threads"] = given["threads"] or max(available_threads() // ranks.on_this_machine, 1)
    try:
        yield ranks
    except (InputError, OSError, MemoryError) as error:
        ranks.abort(f"shard {ranks.rank}: {str(error) or 'there is not enough memory'}", 2)
    except Exception as error:
        traceback.print_exc()
        ranks.abort(f"shard {ranks.rank}: {error!r}", 1)
    ranks.finalize()


def train_as_rank(job: Job, ranks: Ranks, ending: Ending) -> Trained:
    refuse_for_workers(job, "--mpi")
    if job.data.may_stall:
        raise InputError("--mpi needs files: mpiexec gives standard input to the first rank only")
    first = ranks.exchange("terms", ours := terms_of(job, ending.test is not None))[0]
    for name in (name for name in first | ours if first.get(name) != ours.get(name)):
        raise InputError(f"its {name} is {ours.get(name)}, but that of shard 0 is {first.get(name)}")
    return _train(job, ranks, ending)


def train_as_joiner(job: Job, given: Given, ending: Ending) -> Trained | None:
    """None if the job succeeded with another copy of this shard."""
    refuse_for_workers(job, "--join")
    membership, main, links = _membership(given), threading.get_ident(), list[Link]()

    def wake() -> None:  # or a copy that waits on a pipe would outlive its job
        signal.pthread_kill(main, signal.SIGUSR1)

    def raise_the_end(*_: object) -> None:
        for link in links:
            link.pulse()

    signal.signal(signal.SIGUSR1, raise_the_end)
    with Link(membership, terms_of(job, ending.test is not None), job.progress.tell, wake) as link:
        try:
            links.append(link)
            link.pulse()
            return _train(job, link, ending)
        except Superseded:
            return None
        finally:
            links.clear()


def _membership(given: Given) -> Membership:
    shard, _, shards = (given["shard"] or "").partition("/")
    if not (shard.isdecimal() and shards.isdecimal()):
        wrong = f", not {quoted(given['shard'])}" if given["shard"] else ""
        raise InputError(f"--join needs --shard I/N, as in 0/4 for the first of four{wrong}")
    bind, advertise = (given[name] and Address.parse(given[name]) for name in ("bind", "advertise"))
    coordinator, secret = Address.parse(given["join"], needs_port=True), secret_from_environment()
    return Membership(coordinator, int(shard), int(shards), secret, bind, advertise, given["deadline"])


def _train(job: Job, venue: Venue, ending: Ending) -> Trained:
    def write_checkpoint(model: Model) -> None:
        if job.checkpoint:
            model.save(job.checkpoint)
        if keeper:
            keeper.deposit("checkpoint", as_bytes(model))

    def finish(cluster: Communicator) -> Trained:
        model, report = shard.meet(cluster)
        if keeper:
            keeper.deposit("model", as_bytes(model))
        outputs = gathered_json(cluster, ending.output and str(ending.output.resolve()))
        output = ending.output if outputs.index(outputs[cluster.rank]) == cluster.rank else None
        return ending.conclude(Trained(model, report | {"workers": cluster.size}), output, test, cluster)

    if ending.test and ending.test.may_stall:
        raise InputError("on a cluster, --test needs files, because it is read again after a failure")
    with naming_true_lines(job.data, job.validation, ending.test) as mended:
        part, opening, stream = agree(job, venue)
        test = ending.test and own_part(ending.test, venue, "test")[0]
        keeper = venue if isinstance(venue, Link) and venue.coordinator_keeps and venue.shard == 0 else None
        with working_on(part, opening, venue, write_checkpoint if keeper else None) as shard:
            shard.learn_alone(stream)
            return mended(venue.together(finish))
