"""The `streamer` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import importlib
import os
import sys
from importlib.metadata import version

from streamer.core.errors import UserError

COMMANDS = {
    "run": "serve forecasts and advice over MQTT",
    "demo": "run the daemon on simulated turbines and a tide gauge",
    "simulate": "run the daemon on a simulated clock, from lines of standard input",
    "record": "write a broker's traffic in the format that simulate reads",
    "discover": "listen to a broker and draft a config",
    "check": "validate a config and show how live messages are read",
    "inspect": "print the readings of a file as CSV",
    "import": "load a file into the store, for a warm start",
    "replay": "publish a file to a broker",
    "fetch-weather": "download the configured weather forecasts, and publish them",
    "backtest": "score forecasts and advice on a file",
    "study": "run a published method's own experiment on a file",
    "export": "print the stored slots as CSV",
    "report": "show the errors of published forecasts, and what advice earned",
    "latest": "print an asset's newest forecast or plan, as JSON or CSV",
    "plan": "print a tidal plant's plan, or a what-if for other prices or an outage",
    "advice": "list the advice that was issued",
    "explain": "show what a piece of advice rested on",
    "assets": "list, retire, reset or rename assets, or edit their history",
    "models": "list, pin or roll back a group's networks",
    "quarantine": "list or replay the readings that made the pipeline fail",
    "backup": "copy the store while the daemon runs",
    "restore": "replace the store with a backup",
    "pretrain": "make the shipped weights from synthetic series",
}
_MODULE_NAMES = {"import": "import_file", "fetch-weather": "fetch_weather"}


def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="streamer", description="Forecasts of wind, wind power and tide level.")
    parser.add_argument("--version", action="version", version=f"streamer {version('streamer')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:  # import only the command that was asked for
            module = importlib.import_module(f"streamer.cli.{_MODULE_NAMES.get(name, name)}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    try:
        args.run(args)
        sys.stdout.flush()
    except UserError as error:
        parser.exit(2, f"streamer: {error}\n")
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        parser.exit(2, f"streamer: {error}\n")
    except KeyboardInterrupt:
        sys.exit(130)
