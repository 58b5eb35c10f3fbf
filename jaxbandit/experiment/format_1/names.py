"""The named tuples that have had another name since format 1."""

_CLASSES = {
    "ModelState": "RidgeState",
    "Ridge": "LeastSquares",
    "Case": "BaselineOffer",
    "ExactCredit": "ExploredRounds",
    "EstimatedCredit": "BaselineReturns",
}
_FIELDS = {("ReductionState", "allowed"): "taught"}


def renamed(kind: str, fields: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """Today's name and fields for the class that a file calls `kind`, as in "module:name"."""
    module, _, name = kind.partition(":")
    if not module.startswith("jaxbandit."):
        return kind, fields
    return f"{module}:{_CLASSES.get(name, name)}", tuple(_FIELDS.get((name, x), x) for x in fields)
