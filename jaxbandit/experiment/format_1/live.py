"""Live runs of format 1."""

from typing import Any

from jaxbandit.experiment.format_1.states import Moment, upgraded
from jaxbandit.protocol import SomeProblem, State


def upgrade(saved: dict[str, Any], problem: SomeProblem, like: State) -> None:
    """Bring a file's trees up to date, for a run that has this problem and a state `like`."""
    facts, progress = saved["config"]["problem"]["fields"], saved["progress"]
    if hasattr(problem, "cost_noise") and "noise" in facts:
        facts.setdefault("cost_noise", facts["noise"])
    # Another run's problem may have no baseline. The file is then refused for its configuration.
    baseline = facts.get("baseline", 0)
    moment = Moment(progress["rounds"], lambda: baseline)
    progress["state"] = upgraded(progress["state"], like, moment)
    if pending := saved["pending"]:
        moment = Moment(moment.rounds, moment.baseline, pending=True, action=pending.action)
        saved["pending"] = pending._replace(state=upgraded(pending.state, like, moment))
