"""Conservative bandits in plain float64 NumPy, recomputed from the whole history in each round."""

import numpy as np


def union_psi(sigma, arms, delta):
    return lambda s: 2 * sigma**2 * np.log(2 * arms * s * (s + 1) / delta)


def wu_psi(sigma, arms, delta):
    z = arms / delta
    fixed = np.log(max(3, np.log(z))) + np.log(2 * np.e**2 * z)
    growth = z * (1 + np.log(z)) / ((z - 1) * np.log(z))
    return lambda s: 2 * sigma**2 * (fixed + growth * np.log(np.log(1 + s)))


def intervals(history, count, psi):
    """Pulls, lower ends and upper ends, from a list of (arm, reward)."""
    arms, rewards = np.reshape(history, (-1, 2)).T
    pulls = np.bincount(arms.astype(int), minlength=count)
    n = np.maximum(pulls, 1)
    mean = np.bincount(arms.astype(int), rewards, count) / n
    width = np.where(pulls > 0, np.sqrt(psi(n) / n), np.inf)
    return pulls, np.maximum(mean - width, 0), mean + width


def regress(arms, history, lam):
    """The Gram matrix, the estimate, and the features played."""
    played, rewards = np.reshape(history, (-1, 2)).T
    x = arms[played.astype(int)]
    gram = lam * np.eye(arms.shape[1]) + x.T @ x
    return gram, np.linalg.solve(gram, x.T @ rewards), x


def hoeffding(returns, sigma, delta):
    n = len(returns)
    return n and max(sum(returns) - sigma * np.sqrt(2 * n * np.log(n * (n + 1) / delta)), 0)


def bernstein(returns, env, delta, lowest=0.0):
    baseline_value = env.baseline_value
    required = (1 - env.alpha) * baseline_value
    squares = np.sum((np.array(returns) - required) ** 2)
    bets = [0.5**j / max(required - lowest, baseline_value) for j in range(1, 17)]
    width = min((4 * np.log(2) - 2) * b * squares + np.log(16 / delta) / b for b in bets)
    return max(sum(returns) - width, len(returns) * lowest)


class Arms:
    def __init__(self, env):
        self.env, self.means, self.count = env, env.means, len(env.means)
        self.sigma = 0.5 if env.distribution == "bernoulli" else env.noise

    def reward(self, arm, noise):
        if self.env.distribution == "bernoulli":
            return float(noise.uniform[0] < self.means[arm])
        return self.means[arm] + self.sigma * float(noise.normal[0])

    def bounds(self, agent, history, psi):
        width = psi(self.sigma, self.count - agent.known_baseline, agent.delta)
        pulls, lower, upper = intervals(history, self.count, width)
        if agent.known_baseline:
            lower[self.env.baseline] = upper[self.env.baseline] = self.env.baseline_value
        return pulls, lower, upper

    def index(self, agent, history):
        return self.bounds(agent, history, union_psi)[2]

    def model_bound(self, explored, delta):
        """For each arm, a bound on the value of past exploration and that arm."""
        psi = union_psi(self.sigma, self.count - 1, delta)
        pulls, lower, _ = intervals(explored, self.count, psi)
        return pulls @ lower + lower

    def conservative_ucb(self, agent, history):
        """The index, and the paper's test for each arm."""
        pulls, lower, upper = self.bounds(agent, history, wu_psi)
        base, t = self.env.baseline, len(history) + 1
        others = np.delete(pulls * lower, base).sum()
        return upper, others + lower + (pulls[base] - (1 - self.env.alpha) * t) * upper[base]


class Linear:
    def __init__(self, env, horizon):
        self.env, self.arms, self.horizon = env, env.actions.arms, horizon
        self.means, self.sigma = self.arms @ env.theta, env.noise
        self.longest = max(1, np.linalg.norm(self.arms, axis=1).max())

    def reward(self, arm, noise):
        return self.means[arm] + self.sigma * float(noise.normal[0])

    def predict(self, history, points, lam, delta, tight):
        gram, theta, _ = regress(self.arms, history, lam)
        solved, d, bound = np.linalg.solve(gram, points.T).T, len(theta), self.env.norm_bound
        spread = np.sqrt(np.sum(points * solved, axis=1))
        if tight:
            rho = self.sigma * np.sqrt(np.linalg.slogdet(gram / lam)[1] - 2 * np.log(delta))
            return points @ theta, rho * spread + lam * bound * np.linalg.norm(solved, axis=1)
        growth = 1 + self.horizon * self.longest**2 / lam
        beta = self.sigma * np.sqrt(d * np.log(growth / delta)) + np.sqrt(lam) * bound
        return points @ theta, beta * spread

    def predict_as(self, agent, history, points, share=1.0):
        tight = agent.confidence == "tight"
        return self.predict(history, points, agent.regularization or 1, agent.delta * share, tight)

    def index(self, agent, history):
        return sum(self.predict_as(agent, history, self.arms))

    def totals(self, explored):
        return regress(self.arms, explored, 1)[2].sum(axis=0) + self.arms

    def model_bound(self, explored, delta):
        lam = max(self.sigma / self.env.norm_bound, self.longest / 100) ** 2
        mean, width = self.predict(explored, self.totals(explored), lam, delta, tight=True)
        return np.maximum(mean - width, 0)


def rule(setting, agent, history, seen, saving):
    """Each arm's index, and a number that is not negative if the arm may be played.

    `history` has every round, and `seen` those in which the proposal was played.
    """
    env, name, t = setting.env, type(agent).__name__, len(history) + 1
    explored = [row for row in history if row[0] != env.baseline]
    returns = [reward for _, reward in explored]
    credit = (t - 1 - len(explored) - (1 - env.alpha) * t) * env.baseline_value
    free = np.ones(len(setting.means))
    if name in ("UCB", "LinUCB"):
        return setting.index(agent, seen), free
    if name in ("BudgetExploration", "BudgetFirst"):
        return setting.index(agent.learner, seen), free if t > saving else -free
    if name == "ConservativeUCB":
        index, margin = setting.conservative_ucb(agent, history)
    elif name == "CLUCB":
        mean, width = setting.predict_as(agent, seen, setting.totals(explored))
        index, margin = setting.index(agent, seen), np.maximum(mean - width, 0) + credit
    elif name == "CLUCB2":
        mean, width = setting.predict_as(agent, explored, setting.arms, share=0.5)
        past = hoeffding(returns, setting.sigma, agent.delta / 2)
        margin = past + np.maximum(mean - width, 0) + credit
        index = np.where(margin >= 0, mean + width, -np.inf)
        index[env.baseline] = env.baseline_value
    else:
        delta = agent.delta / 2 if agent.bound == "both" else agent.delta
        bounds = [] if agent.bound == "returns" else [setting.model_bound(explored, delta)]
        if agent.bound in ("returns", "both"):
            bounded = getattr(env, "distribution", "") == "bernoulli"
            spread = (bernstein, env) if bounded else (hoeffding, setting.sigma)
            bounds.append(free * spread[0](returns, spread[1], delta))
        index, margin = setting.index(agent.learner, seen), np.max(bounds, axis=0) + credit
    margin[env.baseline] = 1
    return index, margin


def follow(agent, env, actions, noises, tolerance, saving=0):
    """Check that each action is one that the rule allows, and return the values played."""
    setting = Arms(env) if hasattr(env, "means") else Linear(env, len(actions))
    history, seen = [], []
    for t, (arm, noise) in enumerate(zip(actions, noises, strict=True), 1):
        index, margin = rule(setting, agent, history, seen, saving)
        best, slack = index >= index.max() - tolerance, tolerance * (1 + t / 100)
        proposed = best[arm] and margin[arm] >= -slack
        refused = arm == env.baseline and (margin[best] < slack).any()
        assert proposed or refused, f"round {t}: played {arm}; index {index}, margin {margin}"
        history.append((arm, setting.reward(arm, noise)))
        if proposed:
            seen.append(history[-1])
    return setting.means[actions]
