"""Runs the code in the README and the docs, and the examples."""

import re
import runpy
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.special import expit

from neucb_envs.registration import ENTRIES
from neucb_experiments.cli import main
from neucb_experiments.studies.config import read_study, shipped
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
APART = ("routing", "log_to_tensorboard", "llm_duels")
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if path.stem not in APART]
pytestmark = pytest.mark.filterwarnings("ignore::neucb_envs.DataWarning")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    """Runs Python blocks and `$ neucb` lines. A block headed `# NAME` is saved as that file."""
    text, names = page.read_text(), {"__name__": "docs"}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if file := re.match(r"# (\w+\.(?:py|toml))\n", code):
            (tmp_path / file[1]).write_text(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"^\$ neucb (.*)", code, re.MULTILINE):
            arguments = shlex.split(line, comments=True)
            assert main(arguments + ["--workers", "1"] * (arguments[0] in ("compare", "run"))) == 0
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_gallery_shows_every_env():
    shown = re.findall(r"\]\(images/envs/(\w+)\.png\)", (ROOT / "docs" / "gallery.md").read_text())
    assert sorted(shown) == sorted(ENTRIES)


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+)\.md", PAGES[0].read_text()))
    assert {page.stem for page in PAGES[1:]} - linked == {"index", "reference"}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_example(path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(path, run_name="__main__")
    printed = capsys.readouterr().out
    assert printed and "nan" not in printed


@pytest.mark.parametrize(
    "path", [*shipped().values(), *ROOT.glob("examples/studies/*.toml")], ids=lambda path: path.name
)
def test_study_file_is_valid(path, openml_server, shared, tmp_path):
    path = Path(shutil.copy(path, tmp_path / "examples" / "studies"))
    for name in ("jester", "financial", "yeast", "elec2-in-order"):
        shutil.copy(shared / "data" / "rewards" / f"{name}.parquet", path.parent)
    scores = {f"model {i}": np.linspace(0, i, 20) for i in range(1, 12)}
    pd.DataFrame(scores | {"x": np.arange(20) % 7 / 3}).to_parquet(path.parent / "routing.parquet")
    listed = tomllib.loads(path.read_text())
    assert len(read_study(path).cells) == len(listed["envs"]) * len(listed["agents"])


def test_the_routing_example_on_bags_of_words(shared):
    table = pd.read_parquet(shared / "data" / "text" / "llm-routing.parquet")[:600]
    compare = runpy.run_path(ROOT / "examples" / "routing.py")["compare"]
    [(_, score, cost)] = compare(table, 6e-4, agents=["NeuFastCB"])
    assert score > table["reward:llama-3.1-8b-instruct"].mean() + 0.03 and cost <= 6e-4


def test_the_duels_example_on_eight_language_models(shared, capsys):
    verdicts = pd.read_parquet(shared / "data" / "rewards" / "llmfao.parquet")
    few = verdicts.left.value_counts().index[:8]
    verdicts = verdicts[verdicts.left.isin(few) & verdicts.right.isin(few)]
    example = runpy.run_path(ROOT / "examples" / "llm_duels.py")
    _, pairs, outcomes = example["read"](verdicts)
    strengths = example["fit_strengths"](pairs, outcomes)
    # At the posterior's mode, a model's strength is its wins less those that the fit expects.
    surplus = outcomes - expit(strengths[pairs] - strengths[pairs[:, ::-1]])
    np.testing.assert_allclose(np.bincount(pairs.ravel(), surplus.ravel()), strengths, atol=0.1)
    example["main"](verdicts, runs=2, horizon=20)
    printed = capsys.readouterr().out
    assert float(re.search(r"LinearDuelingUCB: (\S+),", printed)[1]) > 0.98 and "nan" not in printed


def test_the_tensorboard_example_writes_events_that_read_back():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    result = runpy.run_path(ROOT / "examples" / "log_to_tensorboard.py")["result"]
    events, rounds = EventAccumulator("results/tensorboard").Reload(), result.regret.shape[1]
    assert rounds < 2000
    for name, values in {"regret": result.regret, **result.traces}.items():
        steps, means = zip(*((event.step, event.value) for event in events.Scalars(name)))
        assert list(steps) == list(range(100, rounds + 1, 100))
        np.testing.assert_allclose(means, values.reshape(3, -1, 100).mean((0, 2)), rtol=1e-5)
