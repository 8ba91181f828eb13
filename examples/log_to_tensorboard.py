"""Log a run to TensorBoard as it goes, and stop once the agent makes few mistakes.

pip install tensorboard
python examples/log_to_tensorboard.py && tensorboard --logdir results/tensorboard
"""

import gymnasium as gym
from torch.utils.tensorboard import SummaryWriter

import neucb_agents
import neucb_envs  # noqa: F401

envs = gym.make_vec("neucb/Digits-v0", 3, horizon=2000)
agent = neucb_agents.make("LinTS", envs, seed=0)

with SummaryWriter("results/tensorboard") as writer:

    def log(rounds):
        step = rounds.start + rounds.regret.shape[1]
        for name, values in {"regret": rounds.regret, **rounds.traces}.items():
            writer.add_scalar(name, values.mean(), step)
        return rounds.regret.mean() < 0.3

    result = neucb_agents.evaluate(agent, envs, seed=0, traces=["error", "bonus"], callback=log)
print(result)
