"""Users' own code: an edit takes effect, and a mistake that JAX would let pass is named."""

import functools
import gc
import types
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxbandit as jb
from jaxbandit.engine import user_code
from jaxbandit.engine.trial import Job

ENV = jb.instances.two_axes()


def with_index(index, **methods):
    methods["index"] = lambda self, problem, belief, now: index(belief, now)
    return type("Mine", (jb.agents.SafeAgent,), methods)()


def playing(choose):
    """An agent that plays the arm `choose(t)`. It compiles quickly."""

    class Plays(jb.Agent):
        def init(self, problem, key):
            return None

        def act(self, problem, state, now):
            return jnp.asarray(choose(now.t), jnp.int32), state

        def update(self, problem, state, now, action, feedback):
            return state

    return Plays()


def version(agent):
    return user_code.stamped(Job(agent, ENV, np.int32(1), *[np.uint32(0)] * 3)).version


def call_back(function, t):
    return jax.pure_callback(
        function, jax.ShapeDtypeStruct((), "int32"), t, vmap_method="sequential"
    )


def rebound_global():
    arm = 0

    def edit():
        nonlocal arm
        arm = 2

    return (lambda t: arm), edit


def array_in_place(dtype=float, shape=(3,)):
    arms = np.zeros(shape, dtype)
    return (lambda t: jnp.max(arms)), lambda: arms.fill(2)


def array_that_the_users_own_trace_holds():
    read, edit = array_in_place()
    held = jax.make_jaxpr(read)(0)
    return read, lambda: (held, edit())


def setting_of_a_module():
    settings = types.ModuleType("settings")
    settings.options = {"arm": 0}
    return (lambda t: settings.options["arm"]), lambda: settings.options.update(arm=2)


def in_cond(make=rebound_global):
    helper, edit = make()
    return (lambda t: lax.cond(t < 3, helper, helper, t)), edit


def in_jit(make=setting_of_a_module):
    helper, edit = make()
    return jax.jit(helper), edit


def in_loops():
    helper, edit = rebound_global()

    def body(n, arm):
        return lax.scan(step, arm, length=1)[0]

    def step(arm, _):
        return 0 * arm + helper(arm), None

    return (lambda t: lax.fori_loop(0, 2, body, t)), edit


def redefined_callback():
    first, second = (lambda t: np.int32(0)), (lambda t: np.int32(2))
    models = [first]
    return (lambda t: call_back(models[-1], t)), lambda: models.append(second)


class Model:
    def __init__(self, arm):
        self.arms = np.full(2, arm, np.int32)

    def predict(self, t):
        return self.arms[0]


def refitted_model():
    models = [Model(0)]
    return (lambda t: call_back(models[-1].predict, t)), lambda: models.append(Model(2))


def model_behind_a_lambda():
    model = Model(0)
    return (lambda t: call_back(lambda t: model.predict(t), t)), lambda: model.arms.fill(2)


# Each gives a choice of arm 0, and an edit after which it is arm 2.
EDITS = {
    "global": rebound_global,
    "float64 array": array_in_place,
    "float32 array": functools.partial(array_in_place, np.float32),
    "int64 scalar": functools.partial(array_in_place, int, ()),
    "held array": array_that_the_users_own_trace_holds,
    "cond": in_cond,
    "jit": in_jit,
    "array in jit": functools.partial(in_jit, array_in_place),
    "loops": in_loops,
    "callback": redefined_callback,
    "refitted model": refitted_model,
    "edited model": model_behind_a_lambda,
}
ROUTES = {
    "auto": lambda agent: jb.simulate(agent, ENV, 1).runs["Plays"].pulls.argmax(),
    "scan": lambda agent: jb.simulate(agent, ENV, 1, engine="scan").runs["Plays"].pulls.argmax(),
    "rollout": lambda agent: jb.rollout(agent, ENV, 1).pulls.argmax(),
    "kernel": lambda agent: jb.rollout(agent, ENV, 1, engine="fused").pulls.argmax(),
    "live": lambda agent: jb.live.like(agent, ENV, horizon=1).act(),
}


@pytest.mark.parametrize(
    ("route", "kind"),
    [
        *[("auto", kind) for kind in ("global", "float64 array", "cond", "jit", "callback")],
        *[("live", kind) for kind in EDITS],
        ("scan", "array in jit"),
        ("rollout", "refitted model"),
        ("kernel", "float64 array"),
        ("rollout", "cond"),
        ("kernel", "jit"),
    ],
)
def test_an_edit_takes_effect(route, kind):
    choose, edit = EDITS[kind]()
    agent = playing(choose)
    assert ROUTES[route](agent) == 0
    edit()
    assert ROUTES[route](agent) == 2


@pytest.mark.parametrize("kind", EDITS)
def test_only_an_edit_changes_the_version_and_the_hash_that_resume_compares(kind):
    choose, edit = EDITS[kind]()
    agent = playing(choose)
    before = version(agent)
    assert version(type(agent)()) == before
    assert user_code.digest_of(version(playing(EDITS[kind]()[0]))) == user_code.digest_of(before)
    edit()
    assert user_code.digest_of(version(agent)) != user_code.digest_of(before)


def test_resume_notices_an_edited_array(tmp_path):
    choose, edit = in_cond(array_in_place)
    run = functools.partial(jb.simulate, playing(choose), ENV, 1, resume=tmp_path / "run.nc")
    run()
    run()
    edit()
    with pytest.raises(ValueError, match="the code of an agent or of the env has changed"):
        run()


def test_an_equal_array_does_not_inherit_the_edits_of_the_one_it_replaces():
    arms = np.zeros(3, np.float32)
    agent = playing(jax.jit(lambda t: jnp.max(arms)))
    first = user_code.digest_of(version(agent))
    arms[:] = 2
    arms = np.zeros(3, np.float32)
    assert user_code.digest_of(version(agent)) == first


def test_unchanged_code_is_not_traced_again_and_the_users_traces_stay():
    traces = iter(range(100))
    helper = jax.jit(lambda t: 0 * t + 0 * next(traces))
    helper(np.int32(1))
    agent = playing(helper)
    version(agent)
    count = next(traces)
    version(type(agent)())
    helper(np.int32(1))
    assert next(traces) == count + 1


def test_a_log_may_grow_but_a_new_one_is_written_to():
    logs = [[]]

    def choose(t):
        log = logs[-1]
        jax.debug.callback(lambda t: log.append(t), t)
        return 0

    agent = playing(choose)
    before = version(agent)
    logs[0].append(1)
    assert version(agent) == before
    logs.append([1])
    assert version(agent) != before
    assert user_code.digest_of(version(agent)) == user_code.digest_of(before)


def test_an_edited_env_takes_effect_in_trajectories_and_live():
    mean = 0

    class Mine(jb.Environment):
        def problem(self, horizon):
            return jb.Problem(horizon + mean)

        def draws(self):
            return jb.Draws()

        def step(self, state, action, noise):
            return jb.Outcome(jb.Feedback(jnp.float32(mean)), jnp.zeros(()), False), state

    agent = playing(lambda t: 0)
    for mean in (0, 7):
        run = jb.simulate(agent, Mine(), 2, trajectories=1).runs["Plays"]
        assert run.trajectories["reward"].tolist() == [[mean, mean]]
        assert jb.live.like(agent, Mine(), 10).problem.horizon == 10 + mean


def test_a_live_runs_compiled_code_goes_with_it():
    run = jb.live.like(playing(lambda t: 0), ENV, 1)
    run.act()
    compiled = [weakref.ref(function) for function in run._player.jitted._own.values()]
    del run
    gc.collect()
    assert [function() for function in compiled] == [None, None]


@pytest.mark.parametrize(
    ("index", "normals", "message"),
    [
        (lambda belief, now: jnp.argmax(belief.reward), 0, "one score for each"),
        (lambda belief, now: belief.reward * np.random.randn(), 0, "not pure"),
        (lambda belief, now: belief.reward * now.noise.normal[0], 0, "number 0 of 0.*jb.Draws"),
        (lambda belief, now: belief.reward * now.noise.normal[3], 1, "number 3 of 1.*jb.Draws"),
    ],
)
def test_a_silent_mistake_is_refused(index, normals, message):
    agent = with_index(index, draws=lambda self, problem: jb.Draws(normals))
    with pytest.raises((TypeError, ValueError), match=message):
        jb.simulate(agent, ENV, 10)


class Thompson(jb.Agent):
    """Keeps a typed key in its state."""

    def init(self, problem, key):
        return {"key": jax.random.wrap_key_data(key), "counts": jnp.ones((2, problem.arms))}

    def act(self, problem, state, now):
        state["key"], key = jax.random.split(state["key"])
        return jnp.argmax(jax.random.beta(key, *state["counts"])), state

    def update(self, problem, state, now, arm, feedback):
        counts = state["counts"].at[(feedback.reward < 0.5).astype(int), arm].add(1)
        return state | {"counts": counts}


def test_a_state_may_hold_a_typed_key(tmp_path):
    env = jb.envs.ConservativeArms([0.3, 0.7, 0.4], baseline=0, distribution="bernoulli")
    result = jb.simulate(Thompson(), env, 200, 4, trajectories=1, resume=tmp_path / "resume.nc")
    pulls = result.pulls.values
    assert result.engine == "fused" and (pulls[:, 1] > 120).all() and len(set(pulls[:, 1])) > 1
    np.testing.assert_array_equal(jb.simulate(Thompson(), env, 200, 4, engine="scan").pulls, pulls)
    rolled = jb.rollout(Thompson(), env, 200, engine="fused")
    result.save(tmp_path / "result.nc")
    saved = jb.load(tmp_path / "result.nc").states["key"].data[0]
    np.testing.assert_array_equal(jax.random.key_data(rolled.state["key"]), saved)

    run, rounds = jb.live.like(Thompson(), env, 200), result.trajectories.sel(trial=0)
    for arm, reward in zip(rounds.action.values[:20], rounds.reward.values, strict=False):
        assert run.act() == arm
        run.update(reward)
    run.save(tmp_path / "live.nc")
    assert jb.live.like(Thompson(), env, 200).restore(tmp_path / "live.nc").act() == run.act()
