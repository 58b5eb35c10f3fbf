"""Writes api.md from the signatures and docstrings: `python -m docs.make_api`."""

import dataclasses
import inspect
from pathlib import Path

import jaxbandit as jb

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

Every public name, after `import jaxbandit as jb`. `help(name)` gives its formula, its arguments and
an example. This page is written by `python -m docs.make_api`.
"""
SECTIONS = {
    "jb": (jb, "[Experiments](experiments.md), [writing an agent](writing-an-agent.md)"),
    "Result": (jb.Result, "[Experiments](experiments.md#the-result)"),
    "jb.agents": (jb.agents, "[Choosing an agent](choosing-an-agent.md)"),
    "jb.envs": (jb.envs, "[Safe](safe-bandits.md) and [conservative](conservative.md) problems"),
    "jb.actions": (jb.actions, "[Action sets](safe-bandits.md#action-sets)"),
    "jb.estimators": (jb.estimators, "[Estimates](writing-an-agent.md#what-an-agent-knows)"),
    "jb.metrics": (jb.metrics, "[Metrics](experiments.md#metrics)"),
    "jb.instances": (jb.instances, "[Safe](safe-bandits.md#instances), [other](conservative.md)"),
    "jb.theory": (jb.theory, "[Bounds](safe-bandits.md#theory), [rates](conservative.md#rates)"),
    "jb.plot": (jb.plot, "[Plots](experiments.md#plots)"),
    "jb.data": (jb.data, "[Your data](your-data.md)"),
    "jb.live": (jb.live, "[Live feedback](live.md)"),
    "jb.testing": (jb.testing, "[Checking it](writing-an-agent.md#checking-it)"),
}


def entry(name, value):
    """One line: the call, and the first sentence of its docstring."""
    call = ""
    if not inspect.isabstract(value) and not (
        isinstance(value, type) and issubclass(value, Exception)
    ):
        parameters = inspect.signature(value).parameters.values()
        public = [p for p in parameters if p.name != "self" and p.name[0] != "_"]
        bare = [p.replace(annotation=p.empty) for p in public]
        call = str(inspect.Signature(bare)).replace(repr(dataclasses.MISSING), "...")
    summary = " ".join(inspect.getdoc(value).split("\n\n")[0].split())
    return f"- `{name}{call}`  \n  {summary}"


def text():
    """The whole page."""
    parts = [INTRODUCTION]
    for title, (owner, guide) in SECTIONS.items():
        names = getattr(owner, "__all__", None) or [n for n in vars(owner) if n[0] != "_"]
        entries = [entry(n, getattr(owner, n)) for n in names if callable(getattr(owner, n))]
        parts.append(f"## `{title}`\n\nGuide: {guide}.\n\n" + "\n".join(entries) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(text())
