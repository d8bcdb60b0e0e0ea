"""The `latentkit` command."""

import signal
import sys

from ._native import command_line


def main() -> int:
    """Runs the command line on this process's arguments, and returns its exit status."""
    # Python's own handler would wait for the command to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # With -P, a folder called `latentkit` beside a Slurm job is not taken for the package.
    return command_line([sys.executable, "-P", "-m", "latentkit"], sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
