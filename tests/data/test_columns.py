"""Tables as users hold them give the clean table's result, or an error that names the cause."""

import io

import numpy as np
import pandas as pd
import pytest

from jaxbandit import data
from tests.data.tables import plans, safe_plans, same

PLANS = plans()


@pytest.mark.parametrize(
    "table, changes",
    [
        (PLANS[PLANS.columns[::-1]], {"features": ["months", "price"]}),
        (PLANS.convert_dtypes(), {}),
        (PLANS.astype(object), {}),
        (PLANS.astype({"months": str, "plan": "category", "sales": "category"}), {}),
        (PLANS.set_axis([7, 7, "x", None, 7]), {}),
        (PLANS.set_index("plan"), {"label": None}),
        (PLANS.rename(columns=lambda name: f" {name.upper()}"), {"safe_arm": "Now"}),
        (PLANS.assign(notes=None, SALES=0), {}),
        (PLANS.to_dict("list"), {"features": {"price", "months"}}),
    ],
)
def test_the_form_of_a_table_changes_nothing(table, changes):
    assert same(safe_plans(table, **changes), safe_plans())


def test_booleans_and_categories_are_indicators():
    flags = [False, False, True, True, False]
    forms = np.array(flags, int), flags, pd.array(flags), pd.Categorical(flags, [True, False])
    names = ["price", "months", "extra"]
    first, *rest = (safe_plans(PLANS.assign(extra=f), features=names, shares=0.1) for f in forms)
    assert first.actions.dimension == 3 and all(same(first, other) for other in rest)


def test_a_multi_index_names_the_arms():
    table = PLANS.set_index(["plan", "months"], drop=False)
    assert safe_plans(table, label=None, safe_arm="now, 12").arm_labels[3] == "wide, 24"


@pytest.mark.parametrize(
    "table, changes, message",
    [
        (PLANS.assign(price=["1", "2", "1,200", "4", "5"]), {}, "'price'.*row 2 has '1,200'"),
        (PLANS.assign(risk=[0, 0, 0, None, 0]), {}, "'risk' lacks 1 .* row 3"),
        (PLANS.assign(months=pd.array([1, None, 2, 3, 4])), {}, "'months' lacks"),
        (PLANS.assign(sales=np.inf), {}, "'sales' must hold finite"),
        (PLANS.assign(months=pd.Timestamp("2020")), {}, "'months' holds datetime"),
        (pd.concat([PLANS, PLANS["price"]], axis=1), {}, "2 columns are called 'price'"),
        (pd.read_csv(io.StringIO("plan,sales,sales\nnow,1,2")), {}, "'sales' and 'sales.1'"),
        (pd.read_csv(io.StringIO("plan;sales\nnow;1")), {}, "sep="),
        (PLANS.assign(SALES=0), {"reward": "Sales"}, "2 columns are called 'Sales'"),
        (PLANS, {"reward": "sale"}, "Did you mean 'sales'"),
        (PLANS, {"safe_arm": "nov"}, "no arm 'nov'. Did you mean 'now'"),
        (PLANS.assign(plan="now"), {}, "'plan' names the arms, but 'now' is repeated"),
        (PLANS.set_axis([0] * 5), {"label": None}, "The index names the arms"),
        (PLANS, {"features": ["plan"]}, "'plan'.*category"),
        (PLANS.iloc[:0], {}, "arms is empty"),
        ("plans.csv", {}, "read_csv"),
    ],
)
def test_errors_name_the_cause(table, changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        safe_plans(table, **changes)


@pytest.mark.parametrize("typed", ["Évora", " évora ", "e\u0301vora"])
def test_spellings_of_one_level_are_one_level(typed):
    log = {"town": pd.Categorical([typed, "faro", "évora", "faro", "évora"]), "x": range(5)}
    fit = data.fit(log, "x", "town")
    assert fit.rank == 2 and fit.predict({"town": ["ÉVORA"]}) == pytest.approx(2)
    env = data.conservative_replay(log, features="x", answer="town", baseline="faro")
    assert env.arm_labels == ("faro", "évora")


def test_levels_that_may_or_may_not_be_one_are_named():
    with pytest.raises(ValueError, match="both 'm2' and 'm²'"):
        data.fit({"unit": pd.Categorical(["m2", "m²", "ft"]), "x": range(3)}, "x", "unit")


@pytest.mark.parametrize("name", ["Total", "All"])
def test_a_row_of_totals_is_named(name):
    table = PLANS.set_index("plan")
    table.loc[name] = table.sum()
    with pytest.raises(ValueError, match=f"'{name}' looks like a row of totals"):
        safe_plans(table, label=None)


def test_a_row_of_totals_is_never_taken_for_the_best_arm():
    pages = {"page": ["a", "b", "TOTAL "], "spend": [40, 44, 84]}
    with pytest.raises(ValueError, match="'TOTAL ' looks like a row of totals"):
        data.conservative(pages, reward="spend", baseline="a", noise=1, label="page")
