"""LCBCE. Its inequality is in `BudgetGuard.allows`."""

from jax import Array

from jaxbandit.agents.conservative.credit import EstimatedCredit, ObservedCredit
from jaxbandit.agents.conservative.fitted_credit import credit_for
from jaxbandit.agents.conservative.guard import BudgetGuard
from jaxbandit.agents.conservative.lower_bounds import BernsteinBound, HoeffdingBound, model_bound
from jaxbandit.agents.conservative.recorded import RecordedGuard
from jaxbandit.agents.conservative.reduction import Guard, Reduction
from jaxbandit.facts.conservative import ConservativeProblem, ContextualProblem
from jaxbandit.facts.mdp import MDPProblem
from jaxbandit.fields import Numeric, number, option
from jaxbandit.protocol import Agent


class LCBCE(Reduction):
    """Plays the learner's proposal whenever a lower bound shows that the budget allows it.

    After n0 baseline rounds, the proposal is played in round t if

        bound on the value of past exploration and the proposal + n0 V0 >= (1 - alpha) t V0.

    Every choice of `bound` has a proof that holds for any learner, however it is tuned,
    because the bounds keep their own data.

    Args:
        learner: Any agent for the environment.
        delta: The probability that the constraint is ever broken.
        bound: "model" uses the setting's structure. "returns" uses observed returns alone, with
            their variance where they are bounded, and "hoeffding" without it. "both" takes the
            larger of "model" and "returns", with half of delta each. "auto" is "returns" in MDPs
            and contextual problems, and "model" in the other bandits.

    >>> import jaxbandit as jb
    >>> result = jb.simulate(LCBCE(jb.agents.UCB()), jb.instances.five_arms(), 1000, trials=10)
    >>> int(result.violations.sum())
    0
    """

    learner: Agent
    delta: Numeric = number(0.01, above=0, below=1)
    bound: str = option("auto", "model", "returns", "hoeffding", "both")

    def requirements(self, problem: ConservativeProblem) -> dict[str, Array]:
        own = problem.delta_requirement(self.delta)
        learner = super().requirements(problem)
        return learner | {message: met & learner.get(message, True) for message, met in own.items()}

    def guard(self, problem: ConservativeProblem) -> Guard:
        name = self.bound
        if name == "auto":
            name = "returns" if isinstance(problem, MDPProblem | ContextualProblem) else "model"
        kinds = [model_bound(problem)] if name in ("model", "both") else []
        if isinstance(problem, ContextualProblem) and problem.is_replayed:
            return RecordedGuard(problem, self.delta)
        if name != "model":
            use_variance = problem.bounded and name != "hoeffding"
            kinds.append(BernsteinBound if use_variance else HoeffdingBound)
        credit, delta = credit_for(problem), problem.left_of(self.delta) / len(kinds)
        if isinstance(problem, ContextualProblem):
            delta = self.delta / 2
            credit = (EstimatedCredit if problem.independent else ObservedCredit)(problem, delta)
        return BudgetGuard(problem, tuple(kind(problem, delta) for kind in kinds), credit)
