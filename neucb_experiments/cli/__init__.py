"""The ``neucb`` command. Nothing heavy is imported until a subcommand runs."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from neucb_experiments.cli import watching

_AGENTS_HELP = "names or module:Class, each with any settings: NeuralUCB,nu=0.01,training.steps=2"
_OPE_AGENTS = ["AutoBandit", "NeuFastCB", "LinUCB"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _parsers() -> dict[str, argparse.ArgumentParser]:
    """Return each subcommand's parser by its name, and the whole command's under "neucb"."""
    parser = _Parser(prog="neucb", description="Compare contextual bandit agents.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False)

    command("list", "Show the environments, adversaries, agents and shipped studies.")

    compare = command("compare", "Compare agents on one environment or table.")
    compare.add_argument("--env", metavar="ID", help="with any arguments: Shuttle,scaling=unit")
    compare.add_argument("--data", metavar="FILE", help="a table (default: the digits)")
    outcome = compare.add_mutually_exclusive_group()
    outcome.add_argument("--target", metavar="COLUMN", help="the table's label column")
    outcome.add_argument("--rewards", nargs="+", metavar="COLUMN", help="or a column for each arm")
    compare.add_argument("--text", nargs="+", metavar="COLUMN", help="free text, read as words")
    compare.add_argument("--embed", metavar="MODEL", help="of sentence-transformers, for --text")
    compare.add_argument("--seeds", type=int, default=10, metavar="N", help="default: 10")
    compare.add_argument("--horizon", type=int, metavar="T", help="default: the env's own")
    compare.add_argument("--adversary", metavar="NAME", help="see neucb list")
    compare.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each run")

    run = command("run", "Run a study file, or finish one.")
    run.add_argument("study", metavar="STUDY", help="a TOML file, or a name from neucb list")
    run.add_argument("--out", metavar="DIR", required=True, help="the study's folder")

    copy = command("copy", "Copy a shipped study's file, to edit it.")
    copy.add_argument("name", metavar="NAME", help="see neucb list")
    copy.add_argument("to", nargs="?", default=".", metavar="PATH", help="default: here")

    command("report", "Write a study's report again.").add_argument("folder", metavar="DIR")

    ahead = command("compile", "Compile the agents' kernels now, as for a container image.")
    ahead.add_argument("--agents", nargs="+", metavar="NAME", help="default: all")
    ahead.add_argument("--dtype", choices=("float32", "float64"), default="float32")

    watch = command("watch", "Write a page on how a live agent is doing, from its log.")
    watching.add_flags(watch)
    _add_reading_flags(watch)

    ope = command("ope", "Estimate from a log which agent to deploy.")
    ope.epilog = (
        "An agent may be a saved file, to judge it, or FILE,train=true to train it further."
    )
    ope.add_argument(
        "log",
        nargs="+",
        metavar="LOG",
        help="one or more; a TableAgent's or Vowpal Wabbit's needs no column named",
    )
    ope.add_argument("--action", metavar="COLUMN")
    ope.add_argument("--reward", metavar="COLUMN")
    ope.add_argument(
        "--costs", action=argparse.BooleanOptionalAction, help="less is better in that column"
    )
    ope.add_argument(
        "--missing-reward", type=float, metavar="REWARD", help="of a round that has none"
    )
    ope.add_argument("--propensity", metavar="COLUMN", help="estimated if not given")
    own = "a policy of your own: its choices, or its probabilities in COLUMN@ARM"
    ope.add_argument("--policy", nargs="+", default=[], metavar="COLUMN", help=own)
    ope.add_argument("--time", metavar="COLUMN", help="fit on the past, and judge on the future")
    ope.add_argument("--group", metavar="COLUMN", help="such as a user's id, if users return")
    ope.add_argument(
        "--floor", type=float, metavar="SHARE", help="of uniform rounds; default: 0.05"
    )
    kinds = "number, category, text, tags, id, time or ignore"
    ope.add_argument("--fields", nargs="+", default=[], metavar="COLUMN=KIND", help=kinds)
    ope.add_argument("--text", nargs="+", metavar="COLUMN", help="short for --fields COLUMN=text")
    ope.add_argument("--embed", metavar="MODEL", help="of sentence-transformers, for the texts")
    ope.add_argument("--passes", type=int, default=3, metavar="N", help="at most; default: 3")
    ope.add_argument("--seed", type=int, default=0, help="of the split and the agents")
    _add_spending_flags(ope)
    _add_page_flags(ope)

    for sub, agents, out in ((compare, None, "compare"), (ope, _OPE_AGENTS, "ope")):
        sub.add_argument("--drop", nargs="+", default=[], metavar="COLUMN", help="to leave out")
        _add_reading_flags(sub)
        sub.add_argument("--agents", nargs="+", default=agents, metavar="NAME", help=_AGENTS_HELP)
        sub.add_argument("--device", default="cpu", metavar="D", help="cpu (default) or cuda")
        sub.add_argument("--out", default=f"results/{out}", metavar="DIR", help="%(default)s")
    for sub in (compare, run):
        where = sub.add_mutually_exclusive_group()
        where.add_argument("--workers", type=int, metavar="N", help="default: one a core or GPU")
        where.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler")
    return {"neucb": parser, **commands.choices}


def command_helps() -> dict[str, str]:
    return {parser.prog: parser.format_help() for parser in _parsers().values()}


def _add_spending_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("a log of what each round spent, beside its reward")
    group.add_argument("--spend", metavar="COLUMN", help="what the action cost")
    group.add_argument(
        "--missing-spend", type=float, metavar="AMOUNT", help="of a round that has none"
    )
    group.add_argument(
        "--budget", type=float, metavar="AMOUNT", help="for a round; default: the log's; inf: none"
    )


def _add_page_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("a log of pages, with a row for each slot")
    group.add_argument("--position", metavar="COLUMN", help="numbers the slots from the top")
    group.add_argument("--page", metavar="COLUMN", help="names each row's page, if any column does")
    group.add_argument(
        "--conditional",
        action=argparse.BooleanOptionalAction,
        help="with --page: a propensity is a pick's, given the picks above it",
    )
    group.add_argument(
        "--feedback", choices=("position", "cascade", "each"), help="the click model, if known"
    )


def _add_reading_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table (guessed by default)")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    group.add_argument("--separator", metavar="CHAR", help="one character, or tab")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="a point or a comma")
    group.add_argument("--header", nargs="+", metavar="X", help="its line; false; or the names")
    group.add_argument("--categorical", nargs="+", metavar="COLUMN", help="read as spelt")


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0, 1 if a run failed, 2 for bad input, 3 if watch warns, or 130 on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no room for Greek
        sys.stdout.reconfigure(errors="replace")
    options = _parsers()["neucb"].parse_args(argv)
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # for agents named module:Class
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("note", message)
            from neucb_experiments.cli import commands

            return getattr(commands, f"do_{options.command}")(options)
    except (ValueError, OSError, MemoryError) as error:
        _say("error", str(error) or type(error).__name__)
        return 2
    except KeyboardInterrupt:
        _say("stopped", "Finished runs are kept. The same command does the rest")
        return 130


def _say(kind: str, message: object) -> None:
    from neucb_experiments.reports.text import visible

    print(f"neucb: {kind}: {visible(' '.join(str(message).split()))}", file=sys.stderr)
