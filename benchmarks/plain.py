"""Each algorithm as a competent user would write it in PyTorch: one run, nn modules, autograd.

They take a built-in agent's settings, and work on the papers' spelled-out contexts.
"""

import math

import numpy as np
import torch
from torch import nn


def mlp(inputs, width, first, last):
    net = nn.Sequential(
        nn.Linear(inputs, width, bias=False), nn.ReLU(), nn.Linear(width, 1, bias=False)
    )
    nn.init.normal_(net[0].weight, std=math.sqrt(first))
    nn.init.normal_(net[2].weight, std=math.sqrt(last / width))
    return net


def flat_gradient(output, net):
    gradients = torch.autograd.grad(output, list(net.parameters()), retain_graph=True)
    return torch.cat([g.flatten() for g in gradients])


class Plain:
    bias = True

    def __init__(self, env, settings, device="cpu"):
        torch.manual_seed(0)
        self.rng, self.device, self.t = np.random.default_rng(0), device, 0
        vars(self).update(settings)
        shape = env.observation_space.shape
        self.arms, self.shared = int(env.action_space.n), len(shape) == 1
        self.dim = shape[-1] + self.bias
        self.inputs = self.dim * (self.arms if self.shared else 1)
        self.eye = torch.eye(self.arms, device=device)
        self.build()

    def rows(self, obs):
        x = torch.as_tensor(obs, device=self.device)
        x = nn.functional.pad(x, (0, self.bias), value=1.0)
        return torch.kron(self.eye, x[None]) if self.shared else x

    def act(self, obs):
        self.t += 1
        self.x = self.rows(obs)
        return int(self.choose())


class InverseGap(Plain):
    def build(self):
        self.net = mlp(self.inputs, self.network.width, 0.3 / self.dim, 0.1).to(self.device)
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=1.0)
        self.sizes = 0.0

    def choose(self):
        with torch.no_grad():
            losses = self.link(self.net(self.x))[:, 0].cpu().numpy().astype(float)
        best = losses.argmin()
        gaps = (losses - losses[best]) / self.unit(losses[best])
        p = 1 / (self.arms + self.gamma * math.sqrt(self.t) * gaps)
        p[best] += 1 - p.sum()
        return self.rng.choice(self.arms, p=p)

    def update(self, obs, action, reward):
        self.optimizer.zero_grad()
        f = self.net(self.x[action])
        f.backward()
        size = float(sum(p.grad.square().sum() for p in self.net.parameters()))
        self.sizes += size
        slope = self.link(f.detach()) - (1 - reward)
        self.optimizer.param_groups[0]["lr"] = (
            self.rate * float(slope) / max(size, self.sizes / self.t)
        )
        self.optimizer.step()


class NeuSquareCB(InverseGap):
    rate, link, unit = 0.3, staticmethod(lambda f: f), staticmethod(lambda least: 1)


class NeuFastCB(InverseGap):
    rate, link, unit = 1.25, torch.sigmoid, staticmethod(lambda least: max(least, 1e-30))


class Trained:
    """A network with AdamW and a preallocated replay buffer."""

    def __init__(self, inputs, fan_in, width, training, horizon, device):
        self.net = mlp(inputs, width, 0.3 / fan_in, 0.1).to(device)
        self.optimizer = torch.optim.AdamW(
            self.net.parameters(), training.learning_rate, weight_decay=training.weight_decay
        )
        self.training, self.count = training, 0
        self.rows = torch.empty(horizon, inputs, device=device)
        self.targets = torch.empty(horizon, device=device)

    def add(self, row, target):
        self.rows[self.count], self.targets[self.count] = row, target
        self.count += 1

    def learn(self, row, target):
        self.add(row, target)
        for _ in range(self.training.steps):
            picks = torch.randint(self.count, (self.training.batch_size,))
            picks[0] = self.count - 1
            self.optimizer.zero_grad()
            predictions = self.net(self.rows[picks])[:, 0]
            (nn.functional.mse_loss(predictions, self.targets[picks]) / 2).backward()
            self.optimizer.step()


class NeuralEpsilonGreedy(Plain):
    def build(self):
        sizes = self.inputs, self.dim, self.network.width
        self.model = Trained(*sizes, self.training, self.horizon, self.device)
        self.net = self.model.net

    def choose(self):
        if self.rng.random() < self.epsilon:
            return self.rng.integers(self.arms)
        with torch.no_grad():
            return self.net(self.x).argmax()

    def update(self, obs, action, reward):
        self.model.learn(self.x[action], reward)

    def values_and_gradients(self):
        f = self.net(self.x)[:, 0]
        return f.detach(), torch.stack([flat_gradient(value, self.net) for value in f])


class NeuralUCB(NeuralEpsilonGreedy):
    def build(self):
        super().build()
        self.diagonal = self.regularization

    def noise(self):
        return 1

    def choose(self):
        f, self.g = self.values_and_gradients()
        sigma = (self.regularization * self.g**2 / self.diagonal).sum(1).sqrt()
        return (f + self.nu * sigma * self.noise()).argmax()

    def update(self, obs, action, reward):
        self.diagonal = self.diagonal + self.g[action] ** 2
        super().update(obs, action, reward)


class NeuralTS(NeuralUCB):
    def noise(self):
        return torch.randn(self.arms, device=self.device)


class EENet(NeuralEpsilonGreedy):
    def build(self):
        super().build()
        size, room = self.pooled_size + 1, self.horizon * self.arms
        self.explorer = Trained(
            size, size, self.exploration_width, self.training, room, self.device
        )

    def choose(self):
        self.f, g = self.values_and_gradients()
        pooled = nn.functional.adaptive_avg_pool1d(g[None], self.pooled_size)[0]
        self.pooled = nn.functional.pad(nn.functional.normalize(pooled), (0, 1), value=1.0)
        with torch.no_grad():
            return (self.f + self.explorer.net(self.pooled)[:, 0]).argmax()

    def update(self, obs, action, reward):
        if reward <= 0 and self.t <= self.optimistic_rounds:
            for other in set(range(self.arms)) - {action}:
                self.explorer.add(self.pooled[other], 1 / math.log(self.t + 10))
        self.explorer.learn(self.pooled[action], reward - self.f[action])
        super().update(obs, action, reward)


class Ridges:
    """One Sherman–Morrison ridge regression, or one for each arm."""

    def __init__(self, groups, size, regularization, device):
        eye = torch.eye(size, dtype=torch.float64, device=device)
        self.inverse = eye.repeat(groups, 1, 1) / regularization
        self.moment, self.log_det = eye.new_zeros(groups, size), 0.0

    def predict(self, phi):
        if len(self.inverse) == 1:
            solved = phi @ self.inverse[0]
        else:
            solved = (phi[:, None] @ self.inverse)[:, 0]
        return (solved * self.moment).sum(1), (solved * phi).sum(1).sqrt()

    def learn(self, phi, action, reward):
        group = action % len(self.inverse)
        solved = self.inverse[group] @ phi
        scale = 1 + float(solved @ phi)
        self.inverse[group].addr_(solved, solved, alpha=-1 / scale)
        self.moment[group] += reward * phi
        self.log_det += math.log(scale)


class NeuralLinear(NeuralEpsilonGreedy):
    def build(self):
        super().build()
        self.played, self.next_refit = [], self.refit_every
        self.ridges = Ridges(self.arms, self.network.width + 1, self.regularization, self.device)
        self.frozen = self.net[0].weight.detach().clone()

    def features(self, rows):
        return nn.functional.pad((rows @ self.frozen.T).relu(), (0, 1), value=1.0).double()

    def choose(self):
        self.phi = self.features(self.x)
        means, deviations = self.ridges.predict(self.phi)
        return (means + self.nu * deviations * torch.randn_like(means)).argmax()

    def update(self, obs, action, reward):
        super().update(obs, action, reward)
        self.played.append(action)
        if self.t < self.next_refit:
            return self.ridges.learn(self.phi[action], action, reward)
        self.frozen = self.net[0].weight.detach().clone()
        phi, played = self.features(self.model.rows[: self.t]), torch.tensor(self.played)
        for arm in range(self.arms):
            own, y = phi[played == arm], self.model.targets[: self.t][played == arm].double()
            prior = self.regularization * torch.eye(phi.shape[1], device=self.device)
            self.ridges.inverse[arm] = torch.linalg.inv(own.T @ own + prior)
            self.ridges.moment[arm] = y @ own
        self.next_refit = self.t + max(self.refit_every, self.t // 10)


class LinUCB(Plain):
    def build(self):
        self.ridges = Ridges(self.arms, self.dim, self.regularization, self.device)

    def rows(self, obs):
        return torch.tensor([*obs, 1.0], dtype=torch.float64, device=self.device)[None]

    def bonus(self, deviations):
        return self.alpha * deviations

    def choose(self):
        means, deviations = self.ridges.predict(self.x)
        return (means + self.bonus(deviations)).argmax()

    def update(self, obs, action, reward):
        self.ridges.learn(self.x[0], action, reward)


class LinTS(LinUCB):
    def bonus(self, deviations):
        return self.nu * deviations * torch.randn_like(deviations)


class NeuralUCB0(Plain):
    bias = False

    def build(self):
        width = self.network.width
        self.net = mlp(self.inputs, width, 2 / width, 1).to(self.device)
        self.ridges = Ridges(1, (self.inputs + 1) * width, self.regularization, self.device)

    def predict(self):
        self.phi = torch.stack([flat_gradient(f, self.net) for f in self.net(self.x)]).double()
        return self.ridges.predict(self.phi)

    def choose(self):
        means, deviations = self.predict()
        radius = self.nu * math.sqrt(self.ridges.log_det - 2 * math.log(self.delta))
        radius += math.sqrt(self.regularization) * self.norm_bound
        return (means + radius * deviations).argmax()

    def update(self, obs, action, reward):
        self.ridges.learn(self.phi[action], action, reward)


class NeuralEpsilonGreedy0(NeuralUCB0):
    def choose(self):
        best = self.predict()[0].argmax()
        return self.rng.integers(self.arms) if self.rng.random() < self.epsilon else best
