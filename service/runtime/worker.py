"""The process that does one run, so that a heavy one stalls no request and keeps no memory."""

import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Generic, TypeVar, cast

from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.record.snapshots import Samples
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.errors import SourceError, StoreError
from alertscore.service.progress import Progress
from alertscore.service.replay.open_run import RunOptions, open_run
from alertscore.service.replay.run import Run

_HEARTBEAT = 0.5  # seconds


T = TypeVar("T")


class Task(Struct, Generic[T], frozen=True):
    work: Callable[[Run, Progress], T]
    config: Config
    samples: Sequence[Samples]
    now: Millis


def run_in_subprocess(task: Task[T], keep_going: Callable[[float], bool]) -> T | None:
    """Do a task in a new process, and return its result.

    `keep_going` is called with the progress. If it returns False, the task is killed and the result
    is None.
    """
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
            if isinstance(message, tuple):
                return cast(T, message[0])
            if isinstance(message, str):
                raise SourceError(message)
            progress = message
    except EOFError:
        process.join()
        raise SourceError(_cause_of_death(process.exitcode or 0)) from None
    finally:
        process.kill()
        process.join()
        receiver.close()
    return None


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"the run's process ended with status {status}; see the service's log"
    guess = ", as happens when memory runs out" if -status == signal.SIGKILL else ""
    return f"the run's process was ended by a signal ({signal.strsignal(-status)}){guess}"


def _main(task: Task[T], pipe: Connection) -> None:
    """Send the progress as floats, and then the result in a tuple, or an error as text."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the service's to handle
    if hasattr(os, "nice"):
        os.nice(10)
    with suppress(BrokenPipeError):  # the service is gone, so nobody wants the result
        try:
            pipe.send((_perform(task, lambda share: pipe.send(float(share))),))
        except (InputError, SourceError, StoreError) as error:
            pipe.send(str(error))
        except MemoryError:
            pipe.send("the run needs more memory than there is; narrow its range")
        except Exception as error:
            traceback.print_exc()
            pipe.send(
                f"the run failed with an internal {type(error).__name__}; see the service's log"
            )


def _perform(task: Task[T], progress: Progress) -> T:
    options = RunOptions(
        config=task.config, now=task.now, samples=task.samples, reuses_results=True
    )
    with open_run(options) as run:
        return task.work(run, progress)
