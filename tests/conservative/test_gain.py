"""The gain over the baseline."""

import numpy as np

import jaxbandit as jb

A = jb.agents


def test_the_gain_and_its_share_follow_from_the_pulls():
    means = {"gap": [0.5, 0.7, 0.1], "none": [0.7, 0.5, 0.1]}
    env = jb.envs.Delayed(jb.envs.ConservativeArms(means["gap"], noise=0.2), 3)
    envs = jb.grid(env, means=means, alpha=[0.05, 0.3])
    result = jb.simulate(jb.grid(A.ConservativeUCB(), delta=[0.1, 0.01]), envs, 2000, 5)
    for name, values in means.items():
        part = result.sel(means=name)
        gain = part.pulls.values @ values - 2000 * values[0]
        np.testing.assert_allclose(part.gain[..., -1], gain, atol=1e-3)
        share = gain.mean(axis=-1).ravel() / 400 if name == "gap" else np.nan
        np.testing.assert_allclose(part.summary()["gain_share"], share, rtol=1e-4)


def test_a_baseline_that_moves_has_no_gain():
    env = jb.envs.Drifting(jb.envs.ConservativeArms([0.5, 0.7]), {"means": [0.6, 0.7]}, duration=9)
    assert "gain" not in jb.simulate(A.UCB(), env, 20).summary()
