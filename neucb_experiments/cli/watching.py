"""The flags of ``neucb watch``, and what it does with them. It imports nothing heavy at first."""

import argparse
from typing import Any

WARNED = 3
"""The exit code of a page that has a warning."""


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"The exit code is {WARNED} if the page has a warning, and 2 for bad input."
    parser.add_argument("logs", nargs="+", metavar="LOG", help="one, or each worker's")
    parser.add_argument("--out", default="results/watch", metavar="DIR", help="%(default)s")
    parser.add_argument(
        "--wait", type=float, metavar="SECONDS", help="how long a reward may take; default: 3600"
    )
    parser.add_argument(
        "--reward-range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="default: 0 1"
    )
    parser.add_argument(
        "--missing-reward", type=float, metavar="REWARD", help="of a decision that has none"
    )
    parser.add_argument("--floor", type=float, metavar="SHARE", help="where the log has none")
    parser.add_argument("--drop", nargs="+", default=[], metavar="FIELD", help="to leave out")
    table = parser.add_argument_group("a table's columns (a TableAgent's own log needs none named)")
    for role in ("action", "reward", "propensity", "time"):
        table.add_argument(f"--{role}", metavar="COLUMN")
    table.add_argument(
        "--costs", action=argparse.BooleanOptionalAction, help="less is better in --reward"
    )
    table.add_argument("--spend", metavar="COLUMN", help="what the action cost, beside its reward")
    table.add_argument("--position", metavar="COLUMN", help="numbers a page's slots from the top")


def run(options: argparse.Namespace, reading: dict[str, Any]) -> int:
    from neucb_experiments.logs.rewards import RewardOptions
    from neucb_experiments.watching.page import watch
    from neucb_experiments.watching.reading import Source

    roles = ("action", "reward", "propensity", "time", "spend", "position")
    source = Source(
        options.logs,
        columns={role: getattr(options, role) for role in roles},
        drop=options.drop,
        rewards=RewardOptions(options.costs, options.missing_reward),
        reading=reading,
        floor=options.floor,
        wait=options.wait,
    )
    return WARNED if watch(source, options.out, options.reward_range) else 0
