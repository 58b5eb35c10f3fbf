"""Makes `values.json`, the float64 regrets that the tests and the benchmarks compare with.

Run `python -m tests.references.values`, which takes a few minutes of one core. It is plain
NumPy, solves each regression directly in every round, and shares no code with the package.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

FILE = Path(__file__).with_suffix(".json")
HORIZON, LONG_HORIZON, LONG_TRIALS = 900_000, 50_000_000, 8
LONG_RUN = "NCS-LUCB, 50 million rounds"
# The paper's sigma, delta and S. Its L is 1, and both of its problems have theta = (1, 1).
NOISE, DELTA, NORM_BOUND = 0.01, 0.01, np.sqrt(2)
SMALL_PENALTY = NOISE**2 / NORM_BOUND**2


class Instance(NamedTuple):
    arms: np.ndarray
    gamma: np.ndarray
    threshold: float
    iota: float


class Rule(NamedTuple):
    """The index is theta-hat . x + kappa w + (nu + growth ln(t + e)) g. Fields may be per trial."""

    kappa: float = 1.0
    nu: float = 0.0
    growth: float = 0.0
    tight: bool = False
    penalty: float = 1.0


class Value(NamedTuple):
    """The final regret over some trials."""

    mean: float
    error: float
    """The standard error of the mean."""
    deviation: float
    median: float
    trials: int
    violations: int


_TWO = [[0.1, 0, 0.8, 0, 1], [0, 0.4, 0, 0.7, 0]]
_TWELVE = [
    [1817, -1014, 14, -889, 1003, -5500, -1586, 1362, 6816, -2521, 2800, 93],
    [816, 930, 1000, 1723, 305, 3120, 1468, 7862, 5962, 807, 1200, 6499],
]
INSTANCES = {
    "two_axes": Instance(np.transpose(_TWO), np.array([1.0, 0]), 0.9, 0.1),
    "twelve_arms": Instance(np.transpose(_TWELVE) / 1e4, np.array([0.3, 0.41]), 0.3, 0.030751),
}


def rules(instance):
    """Each agent's rule, and its number of trials."""
    tau, iota = instance.threshold, instance.iota
    lc, ncs, growing = Rule(kappa=2 + 2 / tau), Rule(nu=(tau + iota) / iota), Rule(growth=1)
    return {
        "LC-LUCB": (lc, 10),
        "NCS-LUCB": (ncs, 200),
        "NCS-LUCB, nu = 1": (Rule(nu=1), 10),
        "NCS-LUCB, growing nu": (growing, 200 if len(instance.arms) == 5 else 20),
        "NCS-LUCB, tight": (ncs._replace(tight=True), 100),
        "NCS-LUCB, tight, growing nu": (growing._replace(tight=True), 20),
        "NCS-LUCB, tight, lambda = 5e-5": (ncs._replace(tight=True, penalty=SMALL_PENALTY), 30),
        "LC-LUCB, tight, lambda = 5e-5": (lc._replace(tight=True, penalty=SMALL_PENALTY), 20),
    }


class Game:
    """A rule on an instance. A trial is a column of seven sums over its past rounds.

    They are the Gram matrix's entries 11, 12 and 22, the sum of x reward and the sum of x cost.
    """

    def __init__(self, instance, rule, horizon):
        self.instance, self.rule = instance, rule
        x, y = instance.arms.T
        self.squares = np.stack([x * x, 2 * x * y, y * y], axis=1)
        self.norms = np.hypot(x, y)[:, None]
        self.rewards, self.costs = x + y, instance.arms @ instance.gamma
        means = [x * x, x * y, y * y, *(z * m for m in (self.rewards, self.costs) for z in (x, y))]
        self.means = np.stack(means)
        logarithm = np.log((1 + horizon / rule.penalty) / DELTA)
        self.beta = NOISE * np.sqrt(2 * logarithm) + np.sqrt(rule.penalty) * NORM_BOUND

    def choose(self, sums, t):
        """The certified arm with the largest index, in each trial."""
        rule, arms, tau = self.rule, self.instance.arms, self.instance.threshold
        g11, g12, g22 = sums[0] + rule.penalty, sums[1], sums[2] + rule.penalty
        determinant = g11 * g22 - g12 * g12
        a, b, c = inverse = np.array([g22, -g12, g11]) / determinant
        theta = np.array([a * sums[3] + b * sums[4], b * sums[3] + c * sums[4]])
        gamma = np.array([a * sums[5] + b * sums[6], b * sums[5] + c * sums[6]])
        length = np.sqrt(self.squares @ inverse)
        if np.any(rule.tight):
            rho = NOISE * np.sqrt(np.log(determinant / (rule.penalty * DELTA) ** 2))
            bias = np.sqrt(self.squares @ np.array([a * a + b * b, b * (a + c), b * b + c * c]))
            width = np.where(rule.tight, rho, self.beta) * length
            width += rule.tight * rule.penalty * NORM_BOUND * bias
        else:
            width = self.beta * length
        nu = rule.nu + rule.growth * np.log(t + np.e)
        index = arms @ theta + rule.kappa * width + nu * (1 - tau / (tau + 2 / self.norms * width))
        index[(arms @ gamma + width > tau) & (self.norms > tau / NORM_BOUND)] = -np.inf
        return index.argmax(axis=0)

    def observe(self, arms, random):
        """What one pull of each of `arms` adds to the sums."""
        added, features = self.means.take(arms, axis=1), self.instance.arms.T.take(arms, axis=1)
        reward_noise, cost_noise = NOISE * random.standard_normal((2, *arms.shape))
        added[3:5] += reward_noise * features
        added[5:7] += cost_noise * features
        return added

    def value(self, pulls):
        """From each trial's pulls of each arm."""
        safe = self.costs <= self.instance.threshold
        regret = pulls @ (self.rewards[safe].max() - self.rewards)
        deviation = regret.std(ddof=1)
        numbers = regret.mean(), deviation / np.sqrt(len(regret)), deviation, np.median(regret)
        violations = int(pulls[:, ~safe].sum())
        return Value(*(round(float(x), 3) for x in numbers), len(regret), violations)


def play(game, trials, horizon, random):
    """Each trial's pulls of each arm."""
    sums, pulls = np.zeros((7, trials)), np.zeros((trials, len(game.norms)), int)
    rows = np.arange(trials)
    for t in range(1, horizon + 1):
        arms = game.choose(sums, t)
        sums += game.observe(arms, random)
        pulls[rows, arms] += 1
    return pulls


def play_ahead(game, trials, horizon, random, ahead=192):
    """As `play`, and quicker where one arm has nearly all pulls.

    It supposes that the next rounds pull that arm, decides all of them at once, and keeps those up
    to the first that chooses otherwise. Every kept round is decided from its true past.
    """
    sums, pulls = np.zeros((7, trials)), np.zeros((trials, len(game.norms)), int)
    rows, steps = np.arange(trials), np.arange(ahead)
    while ((played := pulls.sum(axis=1)) < horizon).any():
        usual, t = pulls.argmax(axis=1), played[:, None] + 1 + steps
        added = game.observe(np.repeat(usual[:, None], ahead - 1, axis=1), random)
        supposed = np.concatenate([sums[..., None], added], axis=2).cumsum(axis=2)
        arms = game.choose(supposed.reshape(7, -1), t.ravel()).reshape(trials, ahead)
        last = ((arms != usual[:, None]) | (t >= horizon) | (steps == ahead - 1)).argmax(axis=1)
        sums = supposed[:, rows, last] + game.observe(arms[rows, last], random)
        pulls[rows, usual] += last
        pulls[rows, arms[rows, last]] += played < horizon
    return pulls


def values_of(instance, horizon, random):
    """The value of each of `rules`. All of their trials are played side by side."""
    named = rules(instance)
    each, counts = zip(*named.values(), strict=True)
    rule = Rule(*(np.repeat(field, counts) for field in zip(*each, strict=True)))
    game = Game(instance, rule, horizon)
    parts = np.split(play(game, sum(counts), horizon, random), np.cumsum(counts)[:-1])
    return {name: game.value(pulls) for name, pulls in zip(named, parts, strict=True)}


def read():
    """The stored values, by instance and then by agent."""
    stored = json.loads(FILE.read_text())
    return {name: {k: Value(**v) for k, v in rows.items()} for name, rows in stored.items()}


def main():
    random = np.random.default_rng(0)
    found = {name: values_of(instance, HORIZON, random) for name, instance in INSTANCES.items()}
    instance = INSTANCES["two_axes"]
    game = Game(instance, rules(instance)["NCS-LUCB"][0], LONG_HORIZON)
    found["two_axes"][LONG_RUN] = game.value(play_ahead(game, LONG_TRIALS, LONG_HORIZON, random))
    plain = {name: {k: v._asdict() for k, v in rows.items()} for name, rows in found.items()}
    FILE.write_text(json.dumps(plain, indent=1) + "\n")


if __name__ == "__main__":
    main()
