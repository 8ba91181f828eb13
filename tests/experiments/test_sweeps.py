"""Sweeps, shared tuning, a user's envs, traces in studies, and the plots as functions."""

import tomllib

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import neucb_experiments as ne
from examples.own_env import Pricing
from neucb_agents import evaluate, make
from neucb_experiments.cli import main
from neucb_experiments.studies.config import read_study, shipped
from tests.experiments.helpers import study


class Coins(gym.Env):
    """It knows nothing of regret."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        paid = self.np_random.random() < 0.1 + 0.8 * action
        return np.ones(1, np.float32), float(paid), False, False, {}


def direct(name, arms, **options):
    envs = gym.make_vec("neucb/Linear-v0", 5, horizon=120, num_arms=arms)
    settings = {"alpha": options.pop("alpha")} if "alpha" in options else {}
    return evaluate(make(name, envs, seed=0, **settings), envs, seed=0, **options)


def axes():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder, envs = (
        tmp_path_factory.mktemp("swept"),
        [{"id": "Linear", "grid": {"num_arms": [2, 9]}}],
    )
    agent = {"name": "LinUCB", "sweep": {"alpha": [0.5, 30]}}
    spec = study(agent, envs=envs, seeds=5, horizon=120, last_rounds=20)
    return folder, ne.run_study(spec, folder, workers=1)


def test_each_point_of_a_sweep_is_an_env_or_agent_on_the_reported_seeds(swept):
    folder, summary = swept
    assert summary[["num_arms", "alpha"]].to_numpy().tolist() == [
        [2, 0.5],
        [2, 30],
        [9, 0.5],
        [9, 30],
    ]
    assert summary.env[2] == "Linear (num_arms=9)" and summary.agent[2] == "LinUCB (alpha=0.5)"
    regret, runs = direct("LinUCB", 9, alpha=0.5).regret, ne.load_results(folder)
    ours = runs.query("num_arms == 9 and alpha == 0.5")
    uniform = direct("RandomAgent", 9).regret.sum(1).mean()
    np.testing.assert_allclose(ours.percent, 100 * regret.sum(1) / uniform, rtol=1e-5)
    np.testing.assert_allclose(ours.final_regret, regret[:, -20:].mean(1), rtol=1e-5)
    cell = f"{regret.sum(1).mean():.3g} ± {regret.sum(1).std(ddof=1):.3g}"
    assert cell in (folder / "table.md").read_text()
    assert cell.replace("±", r"$\pm$") in (folder / "table.tex").read_text()
    page = (folder / "report.html").read_text()
    assert all(f"Against {name}" in page for name in ("num_arms", "alpha", "time"))


def test_the_plots_show_the_studys_figures_from_a_folder_or_a_frame(swept):
    folder, summary = swept
    for results in (folder, ne.load_results(folder, curves=True)):
        ax = axes()
        assert ne.plot_sweep(results, "num_arms", ax=ax) is ax.figure
        np.testing.assert_allclose(
            ax.lines[0].get_xydata(), summary[["num_arms", "regret_mean"]][::2]
        )
        ne.plot_regret(results, "Linear (num_arms=9)", ax=(ax := axes()))
        assert ax.lines[0].get_ydata()[-1] == pytest.approx(summary.regret_mean[2])
    ranks = pd.read_csv(folder / "ranks.csv")
    ne.plot_time(folder, ax=(ax := axes()))
    assert ax.lines[0].get_ydata() == pytest.approx(ranks.iqm[0])
    ne.plot_iqm(folder, ax=(ax := axes()))
    assert ax.lines[0].get_xdata() == pytest.approx([ranks.iqm_low[0], ranks.iqm_high[0]])
    ne.plot_profile(folder, ax=(ax := axes()))
    percents = ne.load_results(folder).query("alpha == 0.5").percent
    assert ax.lines[0].get_xydata()[240] == pytest.approx([60, (percents <= 60).mean()])
    with pytest.raises(ValueError, match=r"one panel.*num_arms=2"):
        ne.plot_regret(folder, ax=axes())
    with pytest.raises(ValueError, match="no traces"):
        ne.plot_traces(folder)


def test_plots_of_results_and_an_erratic_agents_band():
    calm, erratic = direct("LinUCB", 3, traces=["error"]), direct("RandomAgent", 3)
    erratic.regret[0] *= 20
    picture = ne.plot_regret({"$calm": calm, "erratic": erratic})
    assert picture.number in pyplot.get_fignums()
    pyplot.close(picture)
    bands = [c for c in picture.axes[0].collections if "Poly" in type(c).__name__]
    assert len(bands) == 1 and len(picture.axes[0].containers) == 1  # a bar
    ne.plot_traces(calm, "error", ax=(ax := axes()))
    assert ax.lines[0].get_ydata()[0] == pytest.approx(calm.traces["error"][:, :20].mean())


def test_a_study_stores_traces(tmp_path):
    envs = [{"id": "Linear", "num_arms": 2}]
    spec = study({"name": "LinUCB", "seeds": 2}, envs=envs, horizon=120, traces=True)
    ne.run_study(spec, tmp_path, workers=1)
    traces = ne.load_results(tmp_path, traces=True)
    assert set(traces.trace) == {"error", "bonus", "entropy", "share:0", "share:1"}
    assert set(traces.seed) == {0, 1}
    bonus = direct("LinUCB", 2, traces=True).traces["bonus"][1]
    last = traces.query("seed == 1 and trace == 'bonus'").iloc[-1]
    assert (last["round"], last.value) == (120, pytest.approx(bonus[-20:].mean()))
    assert "Linear: traces" in (tmp_path / "report.html").read_text()


def test_an_env_may_be_a_class_have_wrappers_or_give_no_regret(tmp_path):
    tenfold = {"name": "TransformReward", "func": lambda reward: 10 * reward}
    envs = [
        {"id": Coins},
        {"id": f"{__name__}:Coins", "wrappers": [tenfold], "label": "Tenfold"},
        {"id": Pricing, "wrappers": ["DisjointContexts"]},
    ]
    agents = {"name": "RandomAgent"}, {"name": "LinUCB", "grid": {"alpha": [90, 0.5]}}
    summary = ne.run_study(study(*agents, envs=envs, seeds=5), tmp_path, workers=1)
    assert summary.measure.tolist() == ["reward"] * 4 + ["regret"] * 2
    assert summary["rank"].tolist()[:2] == [2, 1] and summary.alpha[1] == 0.5
    assert summary.reward_mean[2] == 10 * summary.reward_mean[0] > 200
    assert summary.percent_mean[4] == pytest.approx(100) and not summary.failed.any()
    assert "Coins (reward)" in (tmp_path / "table.md").read_text()


def test_shared_tuning_picks_the_least_geometric_mean(tmp_path):
    envs = [{"id": "Linear", "grid": {"noise_std": [0, 3]}}]
    agent = {"name": "LinUCB", "grid": {"regularization": [0.01, 3, 1000], "alpha": [0.01, 2]}}
    summary = ne.run_study(study(agent, envs=envs, tuning="shared"), tmp_path, workers=1)
    grid = pd.read_csv(tmp_path / "grid.csv").pivot_table(
        "regret_mean", ["regularization", "alpha"], "env"
    )
    assert grid.idxmin().nunique() == 2  # tuned apart, they would differ
    assert set(zip(summary.regularization, summary.alpha)) == {grid.prod(axis=1).idxmin()}


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"grid": {"num_arms": 3}}, "grid.num_arms must be a list"),
        ({"grid": {"num_arms": [3]}, "num_arms": 4}, "not also a fixed setting"),
        ({"grid": {"num_arms": list(range(2000))}}, "over the limit of 1,000"),
        ({"wrappers": ["DisjointContext"]}, "Did you mean 'DisjointContexts'"),
    ],
)
def test_a_bad_sweep_or_wrapper_is_named(env, words):
    with pytest.raises(ValueError, match=words):
        read_study(study({"name": "LinUCB"}, envs=[{"id": "Linear", **env}]))


def test_shipped_studies_are_listed_copied_and_found_by_name(tmp_path, capsys):
    assert main(["list"]) == 0 and "leaderboard" in capsys.readouterr().out
    assert [main(["copy", "paper1", str(tmp_path)]) for _ in range(2)] == [0, 2]
    assert read_study(tmp_path / "paper1.toml").options == read_study("paper1").options


def test_the_leaderboard_gives_every_rule_the_same_choice_of_networks():
    entries = tomllib.loads(shipped()["leaderboard"].read_text())["agents"]
    entries = [{key: entry[key] for key in entry.keys() - {"on"}} for entry in entries]
    cells = read_study(study(*entries, envs=[{"id": "Wheel"}])).cells
    grids = {cell.agent.label: cell.agent.grid for cell in cells}
    for cell in cells:
        name = cell.agent.owner.__name__
        if "network.kind" in cell.points[0].settings:
            assert set(grids[f"{name}, tuned"]["network.shared_trunk"]) == {False, True}, name
        assert grids[name] == {}
    assert len(grids["LMCTS, tuned"]["training.steps"]) > 2


def test_a_sweep_over_budget_shows_spending_and_the_single_arms(tmp_path):
    table = pd.DataFrame({"x": np.arange(40) / 7, "a": 0.2, "<b>": 0.9, "c": 0.3})
    table[["pa", "pb", "pc"]] = 1, 5, 4
    table.to_csv(tmp_path / "table.csv", index=False)
    columns = {"rewards": ["a", "<b>", "c"], "prices": ["pa", "pb", "pc"]}
    env = {"id": "RewardTable", "data": tmp_path / "table.csv", "grid": {"budget": [2, 4]}}
    agent = {"name": "LinUCB", "prices": [1, 5, 4]}
    summary = ne.run_study(study(agent, envs=[env | columns], horizon=300), tmp_path, workers=1)
    assert summary.percent_spent_mean.between(97, 100).all()
    assert "% of budget" in (tmp_path / "report.html").read_text()
    axes = ne.plot_sweep(tmp_path, "budget").axes[0]
    drawn = {text.get_text() for text in axes.get_legend().texts}
    assert drawn == {"LinUCB", "Always a", "Always <b>", "Always c", "The best mixture of arms"}
    ours, mixture, *arms = axes.lines[0], *axes.lines[-4:]
    np.testing.assert_allclose(ours.get_xdata(), summary.cost_mean / 300)
    np.testing.assert_allclose(
        [arm.get_xydata()[0] for arm in arms], [[1, 0.2], [5, 0.9], [4, 0.3]]
    )
    assert np.interp(4, *mixture.get_data()) == pytest.approx(0.2 + 0.7 * 3 / 4)
