"""One agent in an RL-style loop, then two agents over 20 seeds."""

import gymnasium as gym

import neucb_agents
import neucb_envs  # noqa: F401 (registers the ids)

env = gym.make("neucb/Digits-v0", horizon=2000)
agent = neucb_agents.NeuFastCB(env.observation_space, env.action_space, seed=0)
obs, info = env.reset(seed=0)
regret, truncated = 0.0, False
while not truncated:
    action = agent.act(obs)
    next_obs, reward, terminated, truncated, info = env.step(action)
    agent.update(obs, action, reward)
    obs, regret = next_obs, regret + info["regret"]
print(f"One run of NeuFastCB: regret {regret:.0f}")

envs = gym.make_vec("neucb/Digits-v0", num_envs=20, horizon=2000)
for name in ("NeuFastCB", "LinUCB"):
    result = neucb_agents.evaluate(neucb_agents.make(name, envs, seed=0), envs, seed=0)
    totals = result.cumulative_regret[:, -1]
    print(f"20 runs of {name}: regret {totals.mean():.0f} ± {totals.std():.0f}")
