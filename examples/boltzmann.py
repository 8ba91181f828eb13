"""A new exploration rule. It gets replicas, devices, masks, saving and studies from its base.

neucb compare --agents examples.boltzmann:Boltzmann NeuralUCB
"""

import torch

from neucb_agents import NeuralAgent, check_agent, setting


class Boltzmann(NeuralAgent):
    """Plays each arm with a probability proportional to exp(estimate / temperature)."""

    temperature = setting(0.1, above=0)

    def distribution(self, x, mask):
        logits = self.estimate(x) / self.temperature  # (replicas, batch, arms)
        return logits.masked_fill(~mask, -torch.inf).softmax(-1)


if __name__ == "__main__":
    check_agent(Boltzmann)
    print("Boltzmann conforms.")
