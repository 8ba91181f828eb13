"""A simulated shop, run for four months through the public API and ``neucb ope`` alone.

python -m benchmarks.shop FOLDER   # pip install vowpalwabbit

Visitors are rows of OpenML's adult. Seeds whose results are in FOLDER are not run again.
"""

import contextlib
import io
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import openml
import pandas as pd
from scipy.special import expit

from neucb_experiments import TableAgent
from neucb_experiments.cli import main
from neucb_experiments.reports.statistics import half_width

OFFERS = ["books", "garden", "music", "sport", "travel"]
MONTHS, DAYS, REQUESTS, FLOOR = 4, 20, 2000, 0.05
SEEDS, TUNING_SEED = 10, 1_000_000
RIVALS = [
    f"{rule} --cb_type mtr --learning_rate {rate}"
    for rule in (f"--epsilon {FLOOR}", f"--squarecb --gamma_scale 100 --epsilon {FLOOR}")
    for rate in (0.001, 0.003, 0.01, 0.03, 0.1, 0.5)
]
"""Each explores at least as much as the floor makes us, so that its log could be judged too."""


class Shop:
    """An offer's chance of a click runs from 1% to 5%, by a random function of the visitor."""

    def __init__(self, seed):
        table = openml.datasets.get_dataset(1590).get_data()[0].drop(columns=["class", "fnlwgt"])
        self.rng = np.random.default_rng(seed)
        numbers = table.select_dtypes("number")
        self.scales = dict(zip(numbers, zip(numbers.mean(), numbers.std())))
        x = pd.get_dummies(table.assign(**(numbers - numbers.mean()) / numbers.std()), dtype=float)
        tastes = x.clip(-3, 3).to_numpy() @ self.rng.standard_normal((x.shape[1], len(OFFERS)))
        tastes = (tastes - tastes.mean(0)) / tastes.std(0) + self.rng.normal(0, 0.3, len(OFFERS))
        self.chances = 0.01 + 0.04 * expit(2 * tastes)
        self.rows = table.astype(object).where(table.notna(), None).to_dict("records")

    def visitors(self, count):
        places = self.rng.integers(len(self.rows), size=count)
        return [self.rows[place] for place in places], self.chances[places]

    def clicks(self, chances, offers):
        own = chances[np.arange(len(offers)), [OFFERS.index(offer) for offer in offers]]
        return 1 * (self.rng.random(len(own)) < own)

    def value(self, policy):
        """The true clicks in 100 requests, over every third visitor."""
        return 100 * (np.asarray(policy(self.rows[::3])) * self.chances[::3]).sum(1).mean()


class VowpalWabbit:
    """It sees standardised numbers, each crossed with the offer, and learns as often as we do."""

    def __init__(self, shop, options, seed):
        from vowpalwabbit import Workspace

        self.shop, self.rng = shop, np.random.default_rng(seed)
        self.workspace = Workspace(f"--cb_explore_adf -q UA --quiet {options}")
        self.offers = [f"|A {offer}" for offer in OFFERS]

    def lines(self, request):
        scales = self.shop.scales
        fields = (
            f"{k}:{(v - scales[k][0]) / scales[k][1]:.4f}" if k in scales else f"{k}={v}"
            for k, v in request.items()
        )
        return ["shared |U " + " ".join(fields), *self.offers]

    def probabilities(self, request):
        return self.workspace.predict(self.lines(request))

    def policy(self, rows):
        return np.array(list(map(self.probabilities, rows)))

    def serve(self, rows, chances, is_uniform=False):
        policy = np.full(chances.shape, 1 / len(OFFERS)) if is_uniform else self.policy(rows)
        arms = (self.rng.random((len(rows), 1)) > policy.cumsum(1)[:, :-1]).sum(1)
        clicks = self.shop.clicks(chances, [OFFERS[arm] for arm in arms])
        for request, arm, click, own in zip(rows, arms, clicks, policy):
            lines = self.lines(request)
            lines[1 + arm] = f"0:{-click}:{own[arm]} {lines[1 + arm]}"
            self.workspace.learn(lines)


def run_rival(seed, options):
    """Its last policy's value. As ours, it spends the first month on uniform choices."""
    rival = VowpalWabbit(shop := Shop(seed), options, seed)
    for day in range(MONTHS * DAYS):
        rival.serve(*shop.visitors(REQUESTS), is_uniform=day < DAYS)
    return shop.value(rival.policy)


def judge(log, snapshot, out):
    agents = [f"{snapshot},label=snapshot", f"{snapshot},label=refit,train=true,floor={FLOOR}"]
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(["ope", str(log), "--agents", *agents, "--out", str(out)]) == 0
    return pd.read_csv(out / "summary.csv").set_index("agent")


def run_shop(seed, folder):
    """The agent learns each night. It is replaced whenever the month's log recommends another."""
    shop, snapshot = Shop(seed), folder / "snapshot.safetensors"
    agent = TableAgent.create(OFFERS, shop.visitors(2000)[0], seed=seed, floor=1)
    for month in range(1, MONTHS + 1):
        agent.save(snapshot)
        truths = {"snapshot": shop.value(agent.probabilities)}
        agent.log_to(log := folder / f"{month}.jsonl")
        for day in range(DAYS):
            rows, chances = shop.visitors(REQUESTS)
            offers = agent.act(rows, id=(ids := range(day * REQUESTS, (day + 1) * REQUESTS)))
            agent.update(rows, offers, shop.clicks(chances, offers), id=ids)
        summary = judge(log, snapshot, out := folder / str(month))
        agent.agent.floor = FLOOR
        for label in summary.index[summary.recommended]:
            agent = TableAgent.load(out / "agent.safetensors")
            truths[label] = shop.value(agent.probabilities)
        ends = 100 * summary.loc[list(truths), ["value_low", "value_high"]].to_numpy()
        yield {
            "month": month,
            "deployed": shop.value(agent.probabilities),
            "replaced": summary.recommended.any(),
            "judged": len(truths),
            "covered": sum(low <= t <= high for t, (low, high) in zip(truths.values(), ends)),
            "single": 100 * shop.chances.mean(0).max(),
            "best": 100 * shop.chances.max(1).mean(),
        }


def report(months):
    values = months.pivot(index="seed", columns="month", values="deployed")
    last = months[months.month == MONTHS].set_index("seed")
    columns = {f"After month {month}": values[month] for month in values}
    columns |= {"Vowpal Wabbit": last.rival, "Ours less that": last.deployed - last.rival}
    for label, own in (columns | {"Best single offer": last.single, "Oracle": last.best}).items():
        print(f"{label}: {own.mean():.2f} ± {half_width(own.to_numpy()):.2f} clicks in 100")
    print(f"Ahead of Vowpal Wabbit on {(last.deployed > last.rival).sum()} of {len(last)} seeds")
    print(f"The largest fall from a month to the next: {-values.diff(axis=1).min().min():.2f}")
    print(f"{months.covered.sum()} of {months.judged.sum()} intervals hold the truth")
    print("Replaced, by month:", months.groupby("month").replaced.sum().tolist())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (results := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    if not (path := results / "tuning.csv").exists():
        pd.Series({own: run_rival(TUNING_SEED, own) for own in RIVALS}, name="value").to_csv(path)
    print("Vowpal Wabbit:", best := pd.read_csv(path, index_col=0).value.idxmax())
    for seed in range(SEEDS):
        if not (path := results / f"{seed}.csv").exists():
            with tempfile.TemporaryDirectory() as folder:
                months = pd.DataFrame(run_shop(seed, Path(folder)))
            months.assign(seed=seed, rival=run_rival(seed, best)).to_csv(path, index=False)
    report(pd.concat(pd.read_csv(results / f"{seed}.csv") for seed in range(SEEDS)))
