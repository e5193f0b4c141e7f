"""What every command does around its work: open the output, report progress, and end cleanly."""

import contextlib
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from typing import IO

import click

from q2_taxoclass.io.files import atomic_outputs, partial_outputs
from q2_taxoclass.runtime.progress import reporting

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def running(output: str, *inputs: str | None) -> Iterator[IO[bytes]]:
    """Open the output before the work starts, and turn what can go wrong into one message."""
    with running_with(output, [], *inputs) as (file, _):
        yield file


@contextlib.contextmanager
def running_with(
    output: str, others: list[str | None], *inputs: str | None
) -> Iterator[tuple[IO[bytes], list[IO[bytes] | None]]]:
    """Like `running`, with optional further outputs, such as a report. '-' is standard output."""
    _check_outputs([output, *filter(None, others)], inputs)
    level = logging.WARNING if click.get_current_context().find_root().params["quiet"] else logging.INFO
    with as_message(), _stopping_at_once(), reporting(level), atomic_outputs() as open_file:

        def open_output(path: str) -> IO[bytes]:
            return sys.stdout.buffer if path == "-" else open_file(path)

        yield open_output(output), [open_output(path) if path else None for path in others]
        sys.stdout.buffer.flush()


@contextlib.contextmanager
def as_message() -> Iterator[None]:
    """Turn what bad input or a full machine raises into one line for the user."""
    try:
        yield
    except BrokenPipeError:
        raise  # click exits quietly, as `| head` expects.
    except (ImportError, OSError, ValueError) as error:
        raise click.ClickException(str(error)) from None
    except MemoryError as error:
        raise click.ClickException(f"Out of memory ({error}). Use fewer jobs, or a machine with more.") from None


def _check_outputs(outputs: list[str], inputs: tuple[str | None, ...]) -> None:
    for number, output in enumerate(outputs):
        if output.endswith((".qza", ".qzv")):
            raise click.UsageError(
                f"The output is a plain file, so {output} would be misnamed. Choose another ending; "
                "`qiime tools import` makes a .qza from the result."
            )
        if os.path.isfile(output) and any(
            path and os.path.isfile(path) and os.path.samefile(path, output) for path in inputs
        ):
            raise click.UsageError(f"The output {output} is also an input, which would be lost. Choose another name.")
        if os.path.realpath(output) in map(os.path.realpath, outputs[:number]):
            raise click.UsageError(f"Both outputs would go to {output}. Give each its own name.")


@contextlib.contextmanager
def _stopping_at_once() -> Iterator[None]:
    """On Ctrl-C, `kill` or a closed terminal, remove the partial outputs and exit, whichever step is running.

    Python runs a signal's handler only once the main thread is back from its kernel, so another thread does this.
    """
    wanted = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    receiver, sender = socket.socketpair()

    def watch() -> None:
        while received := receiver.recv(1):
            if received[0] in wanted:
                for path in list(partial_outputs):
                    path.unlink(missing_ok=True)
                os._exit(128 + received[0])

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    sender.setblocking(False)
    earlier_wakeup = signal.set_wakeup_fd(sender.fileno())
    earlier = {number: signal.signal(number, lambda *_: watcher.join()) for number in wanted}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(earlier_wakeup)
        sender.close()
        watcher.join()
        receiver.close()
