"""Default settings give the same run in any small units."""

import numpy as np
import pytest

import jaxbandit as jb

A = jb.agents
ARMS = np.array([[0.1, 0], [0, 0.4], [0.8, 0], [0, 0.7], [1, 0]])
# Powers of two scale without rounding, so every choice must be the same.
SCALES = [(1, 1), (1, 2**-10), (2**-10, 1), (2**-3, 2**-20)]


def safe(features, feedback, kind=np.asarray):
    unit = feedback / features
    means = [unit, unit], [unit, 0], 0.9 * feedback, 0.01 * feedback
    return jb.envs.SafeLinear(kind(ARMS * features), *means, norm_bound=2**0.5 * unit)


def conservative(features, feedback):
    unit = feedback / features
    return jb.envs.ConservativeLinear(
        ARMS * features,
        [unit, 0.9 * unit],
        baseline=1,
        noise=0.1 * feedback,
        norm_bound=1.5 * unit,
        reward_range=(0, feedback),
    )


@pytest.mark.parametrize(
    ("agent", "build"),
    [
        (A.NCSLUCB(), safe),
        (A.LCLUCB(confidence="tight"), safe),
        (A.SafeLTS(), safe),
        (A.BanditOverBandit(), safe),
        (A.ROFUL(), lambda *scales: safe(*scales, jb.actions.Rays)),
        (A.CLUCB(), conservative),
        (A.LCBCE(A.LinUCB()), conservative),
    ],
    ids=lambda part: type(part).__name__,
)
def test_regret_changes_only_its_unit(agent, build):
    regrets = [jb.simulate(agent, build(f, s), 3000, 4).regret.values / s for f, s in SCALES]
    for regret in regrets[1:]:
        np.testing.assert_allclose(regret, regrets[0], rtol=1e-5)


def test_long_features_run_in_float32():
    result = jb.simulate(A.NCSLUCB(confidence="tight"), safe(1e6, 1), 20_000, 4)
    assert not result.violations.any() and (result.pulls[:, 2] > 19_000).all()


def test_a_live_run_follows_a_longer_arm_with_its_penalty(tmp_path):
    def start(arms):
        return jb.live.linear(A.LinUCB(), arms / 1000, 10, noise=0.01, norm_bound=2000)

    run = start(ARMS[:4])
    run.learn([2, 3], [0.8, 0.7])
    run.save(tmp_path / "run.nc")
    rewards = start(ARMS).restore(tmp_path / "run.nc").table()["reward"]
    # In thousandths, lambda is 1.
    np.testing.assert_allclose(rewards, ARMS @ [0.64 / 1.64, 0.49 / 1.49], rtol=1e-4)
