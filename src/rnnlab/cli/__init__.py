"""The `rnnlab` command line.

Each command is a module with a function `run_command`, whose signature and docstring define its flags and help. A
command imports JAX only inside that function, so that `--help` is fast.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

from rnnlab.utils.errors import InputError, make_unknown_name_error

EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE


class Command(NamedTuple):
    """The module that implements a command, and its line in the top-level help."""

    module_name: str
    summary: str


COMMANDS = {
    "compare": Command("rnnlab.cli.compare", "train several models on one task and compare them"),
    "train": Command("rnnlab.cli.train", "train one model"),
    "flow": Command("rnnlab.cli.flow", "analyze the gradient flow of untrained, trained or imported models"),
    "sweep": Command("rnnlab.cli.sweep", "run the grid or search that a TOML file defines"),
    "horizon": Command("rnnlab.cli.horizon", "find the longest sequence length that each model learns"),
    "generate": Command("rnnlab.cli.generate", "sample text, music or a series from a trained model"),
    "predict": Command("rnnlab.cli.predict", "apply a trained model to new data"),
    "report": Command(
        "rnnlab.cli.report", "regenerate the results table, figures and report of an experiment"
    ),
    "list": Command("rnnlab.cli.list_builtins", "list the built-in models and tasks with their options"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, by default `sys.argv[1:]`, and return the exit status."""
    try:
        _dispatch_command(sys.argv[1:] if arguments is None else arguments)
    except InputError as error:
        print(f"rnnlab: {error}", file=sys.stderr)
        return EXIT_INVALID_INPUT
    except BrokenPipeError:  # The reading process, such as `head`, has closed the pipe.
        os._exit(EXIT_BROKEN_PIPE)
    except KeyboardInterrupt:
        print("\nrnnlab: interrupted. Run the same command to resume.", file=sys.stderr, flush=True)
        os._exit(EXIT_INTERRUPTED)  # A normal exit would wait for threads inside the XLA compiler.
    return 0


def _dispatch_command(arguments: Sequence[str]) -> None:
    if not arguments or arguments[0] in ("-h", "--help"):
        _print_usage()
        return
    command_name, *command_arguments = arguments
    if command_name == "--version":
        from importlib.metadata import version

        print(version("rnnlab"))
        return
    if command_name not in COMMANDS:
        raise make_unknown_name_error("command", command_name, COMMANDS)

    import tyro

    module = importlib.import_module(COMMANDS[command_name].module_name)
    tyro.cli(
        module.run_command,
        args=command_arguments,
        prog=f"rnnlab {command_name}",
        config=(tyro.conf.OmitArgPrefixes, tyro.conf.DisallowNone),
    )


def _print_usage() -> None:
    print("How far back can a recurrent network learn, and why?\n")
    print("usage: rnnlab COMMAND [--help] [options]\n")
    for name, command in COMMANDS.items():
        print(f"  {name:<10}{command.summary}")
