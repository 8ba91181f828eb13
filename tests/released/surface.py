"""Lists what a program can call: names, arguments, settings, env ids and flags."""

import contextlib
import inspect
import io
import re

import gymnasium as gym

import neucb_agents
import neucb_envs
import neucb_experiments
from neucb_experiments.cli import main

MODULES = (neucb_agents, neucb_agents.ope, neucb_envs, neucb_envs.ntk, neucb_experiments)
HOOKS = ("build", "estimate", "distribution", "learn", "draw", "scores", "belief", "make_model")
VERBS = ("act", "act_with_propensity", "update", "expected_rewards", "probabilities", "predict")
AGENT_METHODS = (*HOOKS, *VERBS, "save", "replica", "state", "restore", "theory_gamma")


def arguments(function):
    """Each named argument as ``name=default``, after its position if it has one."""
    found = inspect.signature(function).parameters.values()
    return [
        ("" if p.kind is p.KEYWORD_ONLY else f"{place}:")
        + p.name
        + ("" if p.default is p.empty else f"={p.default!r}")
        for place, p in enumerate(p for p in found if p.name not in ("self", "cls"))
        if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    ]


def of_class(name, owner):
    is_agent = issubclass(owner, neucb_agents.Agent)
    ours = [base for base in owner.__mro__ if base.__module__.startswith("neucb_")]
    public = sorted({name for base in ours for name in vars(base) if not name.startswith("_")})
    members = AGENT_METHODS if is_agent else public
    for member in ("__init__", *members):
        if inspect.isfunction(method := getattr(owner, member, None)) or inspect.ismethod(method):
            yield f"{name}.{member}", arguments(method)
    yield name, [n for n in members if hasattr(owner, n)]
    if is_agent and not inspect.isabstract(owner):
        agent = owner(gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(2))
        yield f"{name} settings", list(agent.settings)


def surface():
    found = {"ids": [name for name in gym.registry if name.startswith("neucb/")]}
    for module in MODULES:
        found[module.__name__] = list(module.__all__)
        for name in module.__all__:
            if inspect.isclass(value := getattr(module, name)):
                found |= of_class(name, value)
            elif inspect.isfunction(value):
                found[f"{module.__name__}.{name}"] = arguments(value)
    for command in ("list", "compare", "run", "report", "ope", "copy", "compile"):
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
            main([command, "--help"])
        found[f"neucb {command}"] = sorted(set(re.findall(r"--[a-z-]+", text.getvalue())))
    return found
