"""Agents for conservative exploration. Each is a learner and a guard of the budget."""

from jaxbandit.agents.conservative.budget import BudgetExploration, BudgetFirst
from jaxbandit.agents.conservative.clucb import CLUCB, CLUCB2
from jaxbandit.agents.conservative.conservative_ucb import ConservativeUCB
from jaxbandit.agents.conservative.lcbce import LCBCE

__all__ = ["CLUCB", "CLUCB2", "LCBCE", "BudgetExploration", "BudgetFirst", "ConservativeUCB"]
