"""Tasks on a dask.distributed cluster, which shares no files with this machine."""

import pickle
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from uc_bridge.errors import InputError, UcBridgeError

Versions = Callable[[], dict[str, str]]

_CONNECT_SECONDS = 15
# A task owns its process: the R worker, NumPy's global seed and the warning filters.
_one_task_at_a_time = threading.Lock()


def on_cluster(
    work: Callable[[Any, Any], Any],
    shared: Any,
    tasks: Sequence[Any],
    scheduler: Any,
    software: Versions,
) -> Generator[tuple[int, Any], None, None]:
    """Each task's position and result, as they finish."""
    try:
        import cloudpickle
        import distributed
    except ImportError as error:
        raise UcBridgeError(
            "Running on a cluster needs dask.distributed. Run `pip install distributed`."
        ) from error
    with _client(scheduler) as client:
        if not client.nthreads():
            warnings.warn("The scheduler has no workers yet; waiting for some.", stacklevel=2)
        # As a task, not scattered: then the scheduler can remake the data when a worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            data = client.submit(pickle.loads, cloudpickle.dumps(shared), pure=False)
        expected = software()
        packed = [cloudpickle.dumps((work, task, software, expected)) for task in tasks]
        futures = client.map(_run, packed, [data] * len(packed), pure=False, key="uc-bridge")
        positions = {future.key: at for at, future in enumerate(futures)}
        try:
            for future in distributed.as_completed(futures, loop=client.loop):
                yield positions[future.key], pickle.loads(future.result())
        except distributed.KilledWorker as error:
            raise UcBridgeError(
                "Every worker that took one of the fits died, most often for lack of memory. Give "
                "the workers more, and run the command again: it goes on from the finished fits."
            ) from error
        except distributed.CancelledError as error:
            raise UcBridgeError(
                "The scheduler went away. Start it and run the command again: it goes on from "
                "the finished fits."
            ) from error
        finally:
            for future in (*futures, data):
                future.release()


@contextmanager
def _client(scheduler: Any) -> Iterator[Any]:
    from distributed import Client

    if isinstance(scheduler, Client):
        yield scheduler
        return
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError(
            f"scheduler is {scheduler!r}. Give an address such as 'tcp://HOST:8786', or a "
            "distributed.Client."
        )
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UcBridgeError(
            f"Cannot reach a dask scheduler at {scheduler}: {error}. Give the address that "
            "`dask scheduler` prints."
        ) from error
    try:
        yield client
    finally:
        client.close()


def _run(packed: bytes, shared: Any) -> bytes:
    with _one_task_at_a_time:
        work, task, software, expected = pickle.loads(packed)
        _check_versions(software(), expected)
        with threadpool_limits(1):
            return pickle.dumps(work(shared, task))


def _check_versions(found: dict[str, str], expected: dict[str, str]) -> None:
    differences = [
        f"{name} {found.get(name, 'absent')} there, {expected.get(name, 'absent')} here"
        for name in expected | found
        if found.get(name) != expected.get(name)
    ]
    if differences:
        raise UcBridgeError(
            f"A worker's software is not this machine's ({'; '.join(differences[:8])}), so its "
            "numbers could differ. Start the workers and the command from the same environment."
        )
