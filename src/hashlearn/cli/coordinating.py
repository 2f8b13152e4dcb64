"""`hashlearn coordinator`."""

import resource
import socket
import sys
from pathlib import Path

from hashlearn.atomic import check_output, replacing
from hashlearn.cli.options import Given
from hashlearn.cluster.coordinator import Coordinator
from hashlearn.cluster.wire import LOOPBACK, Address, secret_from_environment
from hashlearn.errors import ClusterError
from hashlearn.settings import MAX_WORKERS


def coordinate(given: Given) -> None:
    output, bind, secret = given["output"], Address.parse(given["bind"] or LOOPBACK), secret_from_environment()
    bind, advertise = bind._replace(port=given["port"] or bind.port), given["advertise"]
    shown = (
        Address.parse(advertise) if advertise else Address(socket.gethostname() if bind.is_wildcard else bind.host, 0)
    )
    kept: dict[str, bytes] = {}

    def say(message: str) -> None:
        if not given["quiet"]:
            print(message, file=sys.stderr, flush=True)

    def keep(name: str, file: bytes) -> None:
        if name == "model":  # now, because the job is said to have succeeded only afterwards
            _write(output, file)
        else:
            kept[name] = file

    if output:
        check_output(output, ())
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # the usual soft limit is below a thousand workers
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * MAX_WORKERS if most_files < 0 else most_files, most_files))
    coordinator = Coordinator(bind, secret, given["deadline"], say, keep if output else None)
    try:
        print(shown._replace(port=shown.port or coordinator.address.port), flush=True)
        coordinator.wait()
    except ClusterError as error:
        if not kept:
            raise
        _write(partial := output.with_name(output.name + ".partial"), kept["checkpoint"])
        raise ClusterError(f"{error}. The last checkpoint is in {partial}") from None
    finally:
        coordinator.close()
    say("The job has succeeded.")


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
