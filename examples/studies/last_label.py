"""A player for tables whose labels come in runs. It ignores the context."""


class RepeatLastLabel:
    """Keeps its arm while that pays, and otherwise moves to the next.

    With two arms a reward tells the label, so it plays the label of the round before.
    """

    def __init__(self, observation_space, action_space):
        self.arms, self.arm = int(action_space.n), 0

    def act(self, obs):
        return self.arm

    def update(self, obs, action, reward):
        self.arm = action if reward > 0 else (action + 1) % self.arms
