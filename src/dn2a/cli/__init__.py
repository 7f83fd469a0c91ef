"""The `dn2a` command: parse, call, print. Nothing heavy is imported before a verb runs."""

import atexit
import gc
import sys

import typer

from dn2a._util.notices import printable
from dn2a._util.process import owning_the_process
from dn2a.cli.app import app
from dn2a.errors import DN2AError


def main() -> None:
    """Run the command. A mistake ends in one line on standard error and a non-zero status."""
    # Looking for garbage among the imports' objects, at the start and the end, takes seconds.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    try:
        with owning_the_process():
            status = app(prog_name="dn2a", args=sys.argv[1:] or ["--help"], standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        status = 130
    except DN2AError as error:
        status = _fail(str(error))
    except BrokenPipeError:
        status = 1
    except OSError as error:
        status = _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as error:
        if hasattr(error, "format_message"):  # the parser's own errors
            status = _fail(f"{error.format_message()} See --help.", 2)
        elif isinstance(error, MemoryError) or _is_allocation_failure(error):
            status = _fail("out of memory; lower batch_size or image_size")
        else:
            raise
    sys.exit(status or 0)


def _is_allocation_failure(error: Exception) -> bool:
    return any(words in str(error) for words in ("out of memory", "can't allocate memory"))


def _fail(message: str, status: int = 1) -> int:
    print(f"dn2a: {printable(' '.join(message.split()))}", file=sys.stderr)
    return status
