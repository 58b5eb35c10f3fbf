"""The three ways to give each arm's mean reward or cost: a column, coefficients or a `Fit`."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxbandit.data import columns
from jaxbandit.data.features import Feature, design, features_of, solve
from jaxbandit.data.regression import Fit
from jaxbandit.fields import NumberRule
from jaxbandit.names import spelling

# Means count as linear within this share of their range, and of their size for float32's sake.
_LINEAR = 1e-6


class Source(NamedTuple):
    """One reward or cost."""

    name: Hashable
    means: np.ndarray
    features: tuple[Feature, ...] = ()
    noise: float = np.nan

    @classmethod
    def read(cls, argument: str, given: Any, arms: Any) -> "Source":
        """The source that the user gave as `argument`."""
        if isinstance(given, Fit):
            return cls(given.target, given.predict(arms), given.features, given.residual_sd)
        if np.isscalar(given) or isinstance(given, tuple):
            return cls(given, columns.numbers(arms, given))
        if not isinstance(given, Mapping):
            raise TypeError(
                f"{argument} must be the name of a column of arms, a dict of coefficients or a "
                f"jb.data.fit; got a {type(given).__name__}."
            )
        means, features = np.zeros(len(arms)), []
        for name in columns.in_order(given.keys()):
            coefficient = NumberRule().cast(f"{argument}[{name!r}]", given[name])
            if spelling(name) == "intercept":
                means += coefficient
            else:
                means += coefficient * columns.numbers(arms, name)
                features.append(Feature(columns.column(arms, name).name))
        return cls(argument, means, tuple(features))

    def parameter(self, features: np.ndarray, zero: float, labels: tuple[Any, ...]) -> np.ndarray:
        """The weights that give the means, less `zero`. It raises if there are none."""
        weights = solve(features, self.means - zero)
        misfit = np.abs(features @ weights + zero - self.means)
        if misfit.max() > _LINEAR * (np.ptp(self.means) + np.abs(self.means).max()):
            raise ValueError(
                f"The column {self.name!r} is not linear in the features: the nearest linear model "
                f"is off by {misfit.max():.4g} at the arm {labels[misfit.argmax()]!r}. To simulate "
                f"that model, pass jb.data.fit(arms, {self.name!r}, features) in place of the "
                "name. To keep the values, add features."
            )
        return weights


def noise_of(argument: str, given: Any, sources: list[Source]) -> Any:
    """The noise as given, or else that of each source."""
    if given is not None:
        return given
    for source in sources:
        if np.isnan(source.noise):
            raise TypeError(
                f"{argument} is missing; give the standard deviation of one observation of "
                f"{source.name!r}, in its own units."
            )
    return np.squeeze([source.noise for source in sources])


def terms_of(arms: Any, names: Any, sources: list[Source]) -> np.ndarray:
    """The design matrix of the named features and of those that the sources use."""
    found = {f.name: f for f in features_of(arms, [] if names is None else columns.listed(names))}
    for feature in (feature for source in sources for feature in source.features):
        found[columns.column(arms, feature.name).name] = feature
    return design(arms, (found[name] for name in columns.in_order(found)))
