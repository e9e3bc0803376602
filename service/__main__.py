"""The process of the `alertscore` command, which `python -m alertscore.service` also starts."""

import gc
import io
import os
import sys
import threading
from typing import NoReturn

_INTERRUPTED = 130  # Typer's exit status after Ctrl-C


def main() -> NoReturn:
    """Run the command line, and end the process."""
    # Our arrays are small; idle BLAS threads would only cost start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Pydantic would search every installed package for plugins, of which we use none.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Importing makes many objects and no garbage.
    gc.set_threshold(400_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # whatever the locale, as files must be
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        from alertscore.service.cli import FAILED, run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:  # while importing, before Typer is there to handle it
        os._exit(_INTERRUPTED)
    # Commands close what they open, so Python's own exit would only take 10 ms to free modules.
    # It is still needed to wait for the service's threads, but not for queries after Ctrl-C.
    if status == _INTERRUPTED or threading.active_count() == 1:
        try:
            print(end="", flush=True)
        except OSError as error:
            if status == 0:
                print(f"error: output: {error.strerror}", file=sys.stderr)
                status = FAILED
        os._exit(status)
    sys.exit(status)


if __name__ == "__main__":
    main()
