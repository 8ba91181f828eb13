"""Contextual bandit agents in PyTorch, for any Gymnasium env of Box contexts and Discrete arms."""

from neucb_agents import ope
from neucb_agents.agent import Agent, DivergenceError
from neucb_agents.algorithms.auto import AutoBandit
from neucb_agents.algorithms.ee_net import EENet
from neucb_agents.algorithms.epsilon_greedy import NeuralEpsilonGreedy
from neucb_agents.algorithms.frozen import NeuralEpsilonGreedy0, NeuralUCB0
from neucb_agents.algorithms.gradient_confidence import NeuralTS, NeuralUCB
from neucb_agents.algorithms.inverse_gap import NeuFastCB, NeuSquareCB
from neucb_agents.algorithms.linear import LinTS, LinUCB
from neucb_agents.algorithms.neural_linear import NeuralLinear
from neucb_agents.algorithms.random import RandomAgent
from neucb_agents.conformance import check_agent
from neucb_agents.evaluation import Result, evaluate
from neucb_agents.logs import Log
from neucb_agents.models.architectures import MLP, NTKNetwork, SmoothNetwork
from neucb_agents.models.training import OnlineStep, Replay
from neucb_agents.neural import NeuralAgent
from neucb_agents.registry import make
from neucb_agents.regression import OnlineRegressor
from neucb_agents.settings import setting
from neucb_agents.storage import load

__all__ = [
    "MLP",
    "Agent",
    "AutoBandit",
    "DivergenceError",
    "EENet",
    "LinTS",
    "LinUCB",
    "Log",
    "NTKNetwork",
    "NeuFastCB",
    "NeuSquareCB",
    "NeuralAgent",
    "NeuralEpsilonGreedy",
    "NeuralEpsilonGreedy0",
    "NeuralLinear",
    "NeuralTS",
    "NeuralUCB",
    "NeuralUCB0",
    "OnlineRegressor",
    "OnlineStep",
    "RandomAgent",
    "Replay",
    "Result",
    "SmoothNetwork",
    "check_agent",
    "evaluate",
    "load",
    "make",
    "ope",
    "setting",
]
