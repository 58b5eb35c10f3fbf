"""Files of format 1 whose environment came from `jb.data`, which now tells agents other facts."""

from typing import Any

# Each class, and the one that `jb.data` returned in its place.
_WAS = {"SafeReplay": "SafeReplay", "ConservativeReplay": "ConservativeContextual"}


def upgrade_env(saved: dict[str, Any], ours: dict[str, Any]) -> None:
    """Bring the description of a checkpoint's environment up to date, if `ours` is of that kind."""
    if _WAS.get(ours["class"]) == saved["class"]:
        saved["class"] = ours["class"]
        saved["fields"]["encoder"] = ours["fields"]["encoder"]
