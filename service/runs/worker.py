"""The process that does one run, so that a heavy one stalls no request and keeps no memory."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from alertscore.core.errors import InputError
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.errors import SourceError, StoreError
from alertscore.service.files.metrics import Samples
from alertscore.service.shapes import Json

_HEARTBEAT = 0.5  # seconds


@dataclass(frozen=True, slots=True)
class Task:
    kind: str
    request: dict[str, Any]
    config: Config
    samples: Sequence[Samples]
    now: Millis


def run_apart(task: Task, keep_going: Callable[[float], bool]) -> Json | None:
    """The result, or None once `keep_going`, told the progress, says no."""
    context = multiprocessing.get_context("spawn")  # forking a process with threads is unsafe
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_main, args=(task, sender), daemon=True)
    process.start()
    sender.close()
    progress = 0.0
    try:
        while keep_going(progress):
            message = receiver.recv() if receiver.poll(_HEARTBEAT) else progress
            while isinstance(message, float) and receiver.poll():
                message = receiver.recv()
            if isinstance(message, dict):
                return message
            if isinstance(message, str):
                raise SourceError(message)
            progress = message
    except EOFError:
        raise SourceError("the run's process died; it may have run out of memory") from None
    finally:
        process.kill()
        process.join()
        receiver.close()
    return None


def _main(task: Task, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the service's to handle
    if hasattr(os, "nice"):
        os.nice(10)
    with suppress(BrokenPipeError):  # the service is gone, so nobody wants the result
        try:
            pipe.send(perform(task, lambda share: pipe.send(float(share))))
        except (InputError, SourceError, StoreError) as error:
            pipe.send(str(error))


def perform(task: Task, progress: Callable[[float], None]) -> Json:
    # Imported here, so that the service itself never loads what only runs need.
    from alertscore.service.history.file import FileHistory
    from alertscore.service.history.prometheus import PrometheusHistory
    from alertscore.service.replay.basis import Basis
    from alertscore.service.runs.kinds import KINDS
    from alertscore.service.store.database import Database
    from alertscore.service.store.mirror import Mirror

    with Database(task.config.db) as db:
        basis = Basis(task.config, Mirror(db, only_real=True).sync(), task.now)
    with ExitStack() as stack:
        if task.samples:
            return KINDS[task.kind](task.request, FileHistory(task.samples), basis, progress)
        server = stack.enter_context(PrometheusHistory(task.config.prometheus))
        return KINDS[task.kind](task.request, server, basis, progress)
