"""Grids that are climbed, and agents that are tuned in another way on some envs."""

import json

import numpy as np
import pytest

import neucb_experiments as ne
from benchmarks import leaderboard
from neucb_experiments.studies.climbing import Climb
from neucb_experiments.studies.config import read_study
from neucb_experiments.studies.results import StudyResults
from tests.experiments.helpers import figures, result_files, study

ENVS = [{"id": "Linear", "label": "A"}, {"id": "Linear", "label": "B", "num_arms": 9}]
ALPHAS = [0.01, 0.1, 1, 3, 10, 30, 100, 300, 1000]


def climbed(cost, reach, **lists):
    climb = Climb(lists, reach)
    tried = [climb.start()]
    while new := climb.step(int(np.argmin([cost(**point) for point in tried]))):
        tried += new
    return min(tried, key=lambda point: cost(**point)), tried


def test_a_climb_finds_the_bottom_of_a_bowl_and_tries_few_points_once_each():
    lists = {"x": range(21), "y": range(21), "z": [0, 1], "fixed": [5]}
    best, tried = climbed(lambda x, y, z, fixed: (x - 14) ** 2 + y**2 - z, 1, **lists)
    assert best == {"x": 14, "y": 0, "z": 1, "fixed": 5}
    assert tried[0] == {"x": 10, "y": 10, "z": 0, "fixed": 5}
    assert len({tuple(point.values()) for point in tried}) == len(tried) < 25


def test_only_a_climb_that_changes_two_settings_follows_a_diagonal_valley():
    def valley(x, y):
        return 5 * abs(x - y) + abs(x - 7)

    assert climbed(valley, 1, x=range(9), y=range(9))[0] == {"x": 4, "y": 4}
    assert climbed(valley, 2, x=range(9), y=range(9))[0] == {"x": 7, "y": 7}


def test_a_climb_on_a_plateau_stops_at_its_start():
    best, tried = climbed(lambda x: 1, 3, x=range(9))
    assert best == {"x": 4} and len(tried) == 3


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    tuned = {"name": "LinUCB", "grid": {"alpha": ALPHAS}}
    on_b = {"envs": ["B"], "seeds": 2, "tuning_seeds": 1, "grid": {"regularization": [1, 10]}}
    spec = study(
        tuned | {"label": "all"},
        tuned | {"label": "LinUCB, tuned", "climb": 1, "on": [on_b]},
        {"name": "LinUCB", "label": "AutoBandit", "alpha": 30},
        envs=ENVS,
    )
    folder = tmp_path_factory.mktemp("board")
    return spec, folder, ne.run_study(spec, folder, workers=1)


def test_a_climb_reaches_the_winner_of_the_whole_grid_with_fewer_runs(board):
    _, folder, _ = board
    runs = ne.load_results(folder).query("env == 'A'")
    whole, climb = (runs[runs.agent == agent] for agent in ("all", "LinUCB, tuned"))
    assert set(whole.alpha) == set(ALPHAS) and max(climb.alpha) == 30
    reported = [own[own.phase == "report"][["alpha", "seed", "regret"]] for own in (whole, climb)]
    np.testing.assert_array_equal(*reported)
    assert reported[0].alpha.iloc[0] < 10 and min(climb[climb.phase == "tune"].seed) == 1_000_000
    results = StudyResults.read(folder)
    assert results.edges(results.manifest["cells"][0]) == results.edges(
        results.manifest["cells"][1]
    )


def test_an_exception_holds_on_its_envs_alone(board):
    runs = ne.load_results(board[1]).query("agent == 'LinUCB, tuned'")
    seeds = runs.groupby(["env", "phase"]).seed.nunique().to_dict()
    assert seeds == {("A", "report"): 3, ("A", "tune"): 3, ("B", "report"): 2, ("B", "tune"): 1}
    tuned = {env: list(json.loads(own.point.iloc[0])) for env, own in runs.groupby("env")}
    assert tuned == {"A": ["alpha"], "B": ["alpha", "regularization"]}


def test_a_climb_resumes_without_playing_again(board):
    spec, folder, summary = board
    before = result_files(folder)
    assert figures(ne.run_study(spec, folder, workers=1)).equals(figures(summary))
    assert result_files(folder) == before


def test_the_leaderboard_divides_by_the_best_baseline_that_played_every_seed(board, capsys):
    _, folder, summary = board
    regret = summary.pivot(index="env", columns="agent", values="regret_mean")
    ratios = regret["AutoBandit"] / regret["all"]
    leaderboard.show_against("", leaderboard.read([folder]))
    expected = f"mean is {np.sqrt(ratios.prod()):.3f}, and the worst is {ratios.max():.2f}"
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize(
    ("keys", "top", "message"),
    [
        ({"climb": 0}, {}, "climb"),
        ({"climb": 1, "grid": {"alpha": [-1, 1, 2, 3, 4]}}, {}, "alpha"),
        ({"on": {"envs": ["A"]}}, {}, r"\[\[agents.on\]\]"),
        ({"on": [{"seeds": 1}]}, {}, "list of labels"),
        ({"on": [{"envs": ["C"]}]}, {}, "env label 'C'"),
        ({"on": [{"envs": ["A"], "alpha": 1}]}, {}, "key 'alpha'"),
        ({"on": [{"envs": ["A"], "grid": {"seed": [1]}}]}, {}, "set by the study"),
        ({"on": [{"envs": ["A"], "grid": {"alpha": [1, 2]}}]}, {"tuning": "shared"}, "same grid"),
    ],
)
def test_a_bad_search_is_refused_before_any_work(keys, top, message):
    with pytest.raises(ValueError, match=message):
        read_study(study({"name": "LinUCB"} | keys, envs=ENVS, **top))
