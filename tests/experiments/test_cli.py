import os

import pandas as pd
import pytest

from neucb_agents.algorithms.registry import AGENTS
from neucb_envs.registration import ENTRIES
from neucb_experiments.cli import main

QUICK = ["--seeds", "2", "--horizon", "50", "--workers", "1"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_help_imports_nothing_heavy(python):
    done = python("-X", "importtime", "-m", "neucb_experiments", "--help")
    assert "compare" in done.stdout and "numpy" not in done.stderr


def test_list(capsys):
    assert main(["list"]) == 0
    printed = capsys.readouterr().out
    assert all(name in printed for name in (*AGENTS, *ENTRIES, "weakest-class", "DQN"))


def test_compare_and_report(tmp_path, capsys):
    agents = ["LinUCB", "LinUCB,alpha=0.1", "NeuFastCB,training.kind=replay,reward_range=[0,2]"]
    assert main(["compare", "--adversary", "drift", "--agents", *agents, *QUICK, "--out", "o"]) == 0
    summary, printed = pd.read_csv("o/summary.csv"), capsys.readouterr().out
    assert summary.agent.tolist() == ["LinUCB", "LinUCB (alpha=0.1)", "NeuFastCB"]
    promised = "env agent settings seeds regret_mean regret_low regret_high regret_worst seconds"
    assert set(promised.split()) <= set(summary) and "LinUCB (alpha=0.1)" in printed
    (tmp_path / "o" / "regret.png").unlink()
    assert main(["report", "o"]) == 0 and (tmp_path / "o" / "regret.png").exists()
    assert capsys.readouterr().out == printed


def test_compare_on_a_table_tells_what_it_did(capsys):
    table = pd.DataFrame({"id": range(40), "x": [0.5, 1.5] * 20, "z": 0.25, "y": list("abab") * 10})
    table.to_csv("t.csv", index=False)
    flags = ["--data", "t.csv", "--target", "y", "--drop", "z", "--agents", "LinUCB"]
    assert main(["compare", *flags, *QUICK]) == 0
    assert "neucb: note: Left out as row ids" in capsys.readouterr().err


def test_a_failed_run_gives_exit_code_1():
    assert main(["compare", "--agents", "NeuSquareCB,training.learning_rate=99", *QUICK]) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["compare", "--agents", "LinUCB,alpha=-1"], "alpha must be"),
        (["compare", "--env", "Cosin"], "Did you mean 'Cosine'"),
        (["compare", "--env", "Cosine", "--adversary", "drift"], "'adversary'"),
        (["compare", "--data", "absent.csv", "--target", "y"], "no file at absent.csv"),
        (["compare", "--env", "Pendulum-v1", "--horizon", "9"], "Discrete"),
        (["compare", "--seeds", "many"], "--seeds"),
        (["compare", "--workers", "0"], "workers must be"),
        (["compare", "--device", "cuda:99"], "not available"),
        (["compare", "--agents", "NeuralUCB0,covariance=full,network.width=9999"], "GB"),
        (["run", "absent.toml", "--out", "o"], "no study file"),
        (["report", "."], "no study.json"),
    ],
)
def test_bad_input_is_one_line(arguments, words, capsys):
    with pytest.raises(SystemExit, match="2"):
        raise SystemExit(main(arguments))
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


def test_flags_override_the_readers_guesses(tmp_path):
    rows = [f"{i % 5},125:{'даДАнет'[2 * (i % 3) :][:2]}\n" for i in range(30)]
    (tmp_path / "t").write_text("".join(rows), "cp1251")
    flags = "--encoding cp1251 --separator : --decimal , --header x y --categorical y --target y"
    command = ["compare", "--data", str(tmp_path / "t"), *flags.split(), "--out", str(tmp_path)]
    assert main([*command, "--agents", "RandomAgent", "--horizon", "900", "--workers", "1"]) == 0
    assert pd.read_csv(tmp_path / "summary.csv").regret_mean[0] == pytest.approx(600, rel=0.05)


def test_list_through_a_windows_pipe(python):
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "LinUCB" in python("-m", "neucb_experiments", "list", env=narrow, errors="ignore").stdout


def test_compare_on_a_table_of_rewards(tmp_path):
    pd.DataFrame({"x": [0.5, 1.5] * 9, "a": 3, "b": [1, None] * 9}).to_csv("t.csv", index=False)
    flags = ["--data", "t.csv", "--rewards", "a", "b", "--agents", "RandomAgent", "--out", "out"]
    assert main(["compare", *flags, "--horizon", "900", "--workers", "1"]) == 0
    assert pd.read_csv("out/summary.csv").regret_mean[0] == pytest.approx(450, rel=0.06)


def test_after_compile_a_new_process_compiles_nothing(python):
    assert main(["compile", "--agents", "LinTS"]) == 0
    script = """if True:
        import gymnasium as gym, neucb_agents, neucb_envs
        from numba.core import event
        with event.install_recorder("numba:compile") as compiled:
            env = gym.make("neucb/Wheel-v0", horizon=200)
            neucb_agents.evaluate(neucb_agents.make("LinTS", env), env, log=True)
        functions = [e.data["dispatcher"].py_func for _, e in compiled.buffer]
        print([f.__name__ for f in functions if "neucb" in f.__module__])
    """
    assert python("-c", script).stdout.strip() == "[]"
