"""Writes the pages that come from the code: one for each env, and the reference."""

import inspect
import shutil
import textwrap
import typing
from importlib import import_module
from pathlib import Path
from typing import Any

from neucb_agents.settings.declaring import settings_of
from neucb_envs.problems.synthetic import Synthetic
from neucb_envs.registration import ENTRIES, Entry
from neucb_envs.runs import Runs
from neucb_experiments.cli import command_helps
from neucb_experiments.studies.config import TopKeys

MODULES = ("neucb_agents", "neucb_agents.ope", "neucb_envs", "neucb_envs.ntk", "neucb_experiments")


def write_pages(folder: Path) -> None:
    pages = {f"envs/{name}": _env_page(name, entry) for name, entry in ENTRIES.items()}
    for module in MODULES:
        pages |= _module_pages(module)
    pages |= {"env-ids": _env_ids(), "study-keys": _study_keys(), "command": _command()}
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in pages.items():
        (path := folder / f"{name}.rst").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


def _title(text: str, line: str = "=") -> str:
    return f"{text}\n{line * len(text)}\n\n"


def _env_ids() -> str:
    return _title("Environment ids") + ".. toctree::\n   :maxdepth: 1\n   :glob:\n\n   envs/*\n"


def _env_page(name: str, entry: Entry) -> str:
    module, attribute = entry.problem.split(":")
    factory = getattr(import_module(f"neucb_envs.problems.{module}"), attribute)
    own = inspect.signature(factory).parameters
    inherited = inspect.signature(Synthetic).parameters if "arguments" in own else {}
    common = inspect.signature(Runs).parameters
    defaults = {
        key: entry.preset.get(key, parameter.default)
        for key, parameter in {**inherited, **own, **common}.items()
        if key != "problem" and (parameter.default is not parameter.empty or key in entry.preset)
    }
    arguments = "".join(f"       {key}={_shown(value)},\n" for key, value in defaults.items())
    summary = entry.summary.replace("|", r"\|")
    return (
        f"{_title(name)}``neucb/{name}-v0``: {summary}.\n\n"
        f".. image:: /images/envs/{name}.png\n   :alt: Its contexts, and three agents' regret\n\n"
        f"{_description(factory)}\n\n{_title('Defaults', '-')}"
        f'.. code-block:: python\n\n   gym.make(\n       "neucb/{name}-v0",\n{arguments}   )\n\n'
        ":doc:`/environments` explains the arguments that the ids share.\n"
    )


def _description(factory: Any) -> str:
    """A function that has no docstring is described by the problem that it gives."""
    return inspect.getdoc(factory) or inspect.getdoc(typing.get_type_hints(factory)["return"])


def _shown(value: Any) -> str:
    return "..." if callable(value) else repr(value)


def _module_pages(name: str) -> dict[str, str]:
    module, pages, rows = import_module(name), {}, []
    for public in sorted(module.__all__, key=str.lower):
        if not inspect.ismodule(member := getattr(module, public)):
            directive = "autoclass" if inspect.isclass(member) else "autofunction"
            members = "   :members:\n   :show-inheritance:\n" if inspect.isclass(member) else ""
            if public == "TableAgent":  # its bases are private
                members = "   :members:\n   :inherited-members:\n"
            pages[f"{name}/{public}"] = (
                f"{_title(public)}.. {directive}:: {name}.{public}\n{members}"
            )
            summary = (inspect.getdoc(member) or "").partition("\n")[0]
            rows.append(f":doc:`{name}/{public}`\n   {summary}\n\n")
    contents = f".. toctree::\n   :hidden:\n   :glob:\n\n   {name}/*\n"
    return pages | {name: _title(name) + "".join(rows) + contents}


def _study_keys() -> str:
    keys = settings_of(TopKeys).items()
    rows = (f"``{key} = {declared.default!r}``\n   {declared.doc}\n\n" for key, declared in keys)
    return _title("A study's keys") + "".join(rows)


def _command() -> str:
    parts = (
        f"{_title(name, '-')}.. code-block:: text\n\n{textwrap.indent(text, '   ')}\n"
        for name, text in command_helps().items()
    )
    return _title("The command") + "".join(parts)
