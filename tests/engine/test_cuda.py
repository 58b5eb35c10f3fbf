"""When the CUDA kernel is chosen, and what happens when it or the card fails.

Without a card these run on the simulator.
"""

import gc
import signal
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.compiler import Card, CardArray, CardError, cuda
from jaxbandit.compiler.card import Block
from jaxbandit.engine import cuda as engine
from jaxbandit.engine import estimates, gpus
from jaxbandit.engine.fused import FusedEngine
from jaxbandit.engine.select import select
from jaxbandit.experiment.runner import Runner
from tests.compiler.simulator import REAL_CARD, simulated_card
from tests.experiment.process import SteadyPace, stopped_after, toy_run
from tests.experiment.toys import assert_same
from tests.replay import batch_of
from tests.test_reference_agreement import off_axis

ENV = jb.instances.two_axes(noise=0.1)
AGENT = jb.agents.NCSLUCB(nu=3)
ONLY_SIMULATED = pytest.mark.skipif(REAL_CARD, reason="it needs the simulator")


@pytest.fixture
def card(monkeypatch):
    """A machine like Colab's, with two cores."""
    monkeypatch.setattr(estimates, "core_count", lambda: 2)
    with simulated_card():
        yield


@pytest.fixture
def slow_cpu(card, monkeypatch):
    """Even a tiny run is worth the card."""
    for name in ("on_cpu", "on_scan"):
        monkeypatch.setattr(estimates, name, lambda *given: 100.0)


def new_agent():
    """Of a class that no kernel has been compiled for."""
    return type("Fresh", (jb.agents.LCLUCB,), {})()


def edit_kernels(monkeypatch, old, new):
    source = cuda.source
    monkeypatch.setattr(cuda, "source", lambda kernel: source(kernel).replace(old, new))


def assert_equals_cpu(result, on_cpu):
    for ours, theirs in zip(result.runs.values(), on_cpu.runs.values(), strict=True):
        vars(theirs).update(engine=ours.engine, engine_reason=ours.engine_reason)
    assert_same(result, on_cpu)


def test_grids_instances_and_trajectories_give_the_cpus_bits(card):
    result = toy_run(engine="cuda")
    assert set(result.engine.values()) == {"cuda"}
    assert_equals_cpu(result, toy_run())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_large_states_on_two_cards_give_the_cpus_bits(dtype):
    def run(engine):
        agent = jb.agents.NCSLUCB(confidence="tight")
        return jb.simulate(agent, off_axis(64, 8), 150, 70, engine=engine, dtype=dtype)

    with simulated_card(count=2):
        assert_equals_cpu(run("cuda"), run("fused"))


def test_the_state_stays_on_the_card_and_is_freed_at_the_end(card, monkeypatch):
    def run():
        return jb.simulate(AGENT, off_axis(64, 8), 100, 500, engine="cuda", checkpoints=1)

    run()
    moved, request = [], Card.request

    def counted(card, name, *arguments, **options):
        moved.append(arguments[1] if name in ("upload", "download") else 0)
        return request(card, name, *arguments, **options)

    gc.collect()
    free = Card.at(0).request("free_bytes")
    monkeypatch.setattr(Card, "request", counted)
    monkeypatch.setattr(Runner, "pace", SteadyPace(rounds=10))
    state_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(run().states))
    # Up once and down once, in ten calls.
    assert 2 * state_bytes < sum(moved) < 3 * state_bytes
    gc.collect()
    assert REAL_CARD or Card.at(0).request("free_bytes") == free


def test_auto_takes_the_card_for_the_readmes_example_and_the_cpu_for_a_small_run(card):
    def chosen(agent, trials, horizon):
        return select("auto", batch_of(agent, ENV, horizon, trials=8), trials * horizon)

    small = chosen(new_agent(), 100, 1000)
    assert small.engine.name == "fused" and not small.alarming
    assert "GPU's kernel was not used" in small.reason and "should take" in small.reason
    for agent, trials in ((jb.agents.NCSLUCB(iota=0.1), 2 * 2000), (jb.agents.LCLUCB(), 2000)):
        large = chosen(agent, trials, 400_000)
        assert (large.engine.name, large.reason) == ("cuda", "")
    # One trial cannot fill a card, however long it is.
    assert chosen(jb.agents.LCLUCB(), 1, 10**9).engine.name == "fused"


def test_a_kernel_proves_itself_once(slow_cpu, monkeypatch, recwarn):
    proofs, prove, agent = [], engine.CudaEngine._prove, new_agent()
    monkeypatch.setattr(engine.CudaEngine, "_prove", lambda *a: proofs.append(prove(*a)))
    for seed in range(2):
        result = jb.simulate(agent, ENV, 300, 40, seed=seed)
        assert (result.engine, result.engine_reason) == ("cuda", "")
    assert len(proofs) == 1 and not recwarn
    assert_equals_cpu(result, jb.simulate(agent, ENV, 300, 40, seed=1, engine="fused"))


BAD_STORE = "begin:\n%nowhere = inttoptr i64 8 to i32*\nstore volatile i32 1, i32* %nowhere"


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (("fdiv", "fmul"), "differed from the CPU's"),
        (("%lane = add", "%lane = or i64 0, %column\n%unused = add"), "differed from the CPU's"),
        (("begin:", BAD_STORE), "ILLEGAL_ADDRESS|ended during launch"),
        (None, "cuModuleLoadData failed with CUDA_ERROR_INVALID"),
        pytest.param(
            ("begin:", "begin:\nbr label %begin\nafter:"), "no answer", marks=ONLY_SIMULATED
        ),
    ],
    ids=["wrong", "wrong in the second tile", "memory fault", "driver error", "hang"],
)
def test_a_bad_kernel_falls_back_and_spoils_nothing(fault, reason, slow_cpu, monkeypatch):
    agent = new_agent()
    with monkeypatch.context() as patch:
        patch.setattr(engine, "_PROOF_SECONDS", 1.0 if reason == "no answer" else 60.0)
        if fault:
            edit_kernels(patch, *fault)
        else:
            patch.setattr(cuda, "ptx", lambda kernel: "nonsense")
        with pytest.warns(RuntimeWarning, match=reason) as warned:
            result = jb.simulate(agent, ENV, 50, 40)
        with pytest.raises(RuntimeError, match=f"engine='cuda'.*({reason}).*'auto'"):
            jb.simulate(agent, ENV, 50, 40, engine="cuda")
    assert result.engine == "fused" and result.engine_reason in str(warned[0].message)
    assert warned[0].filename == __file__
    assert_equals_cpu(result, jb.simulate(agent, ENV, 50, 40, engine="fused"))
    assert jnp.arange(4).sum() == 6
    assert jb.simulate(AGENT, ENV, 50, 40).engine == "cuda"


def test_a_card_that_fails_in_mid_run_loses_only_time(slow_cpu, monkeypatch):
    advance = engine.CudaEngine.advance

    def fail_late(self, batch, carry, first, ends):
        if first == 260:
            Card.at(0).close()
        return advance(self, batch, carry, first, ends)

    monkeypatch.setattr(Runner, "pace", SteadyPace(rounds=20))
    monkeypatch.setattr(engine.CudaEngine, "advance", fail_late)
    with pytest.warns(RuntimeWarning, match="failed during the run"):
        result = jb.simulate(AGENT, ENV, 300, 40)
    assert result.engine == "fused"
    assert_equals_cpu(result, jb.simulate(AGENT, ENV, 300, 40, engine="fused"))
    with pytest.raises(CardError):
        jb.simulate(AGENT, ENV, 300, 40, engine="cuda")


def test_ctrl_c_during_a_launch_is_resumed_with_or_without_the_card(
    slow_cpu, monkeypatch, tmp_path
):
    def run(**options):
        return jb.simulate(AGENT, ENV, 300, 40, **options)

    def interrupted(card):
        if card.launches == 0:
            card.launches = None
            signal.default_int_handler(signal.SIGINT, None)
        return answer(card)

    def counting(card, name, *arguments, **options):
        if name == "launch" and card.launches:
            card.launches -= 1
        return request(card, name, *arguments, **options)

    unbroken, answer, request = run(), Card._answer, Card.request
    monkeypatch.setattr(Runner, "pace", SteadyPace(rounds=20))
    monkeypatch.setattr(Card, "_answer", interrupted)
    monkeypatch.setattr(Card, "request", counting)
    monkeypatch.setattr(Card, "launches", None, raising=False)
    for _ in range(2):
        Card.at(0).launches = 5
        with pytest.raises(KeyboardInterrupt):
            run(resume=tmp_path / "run.nc")
    played, advance = [], FusedEngine.advance
    with monkeypatch.context() as patch:
        patch.setattr(gpus, "find", gpus.Gpus)
        patch.setattr(FusedEngine, "advance", lambda *a: played.append(a[3]) or advance(*a))
        result = run(resume=tmp_path / "run.nc")
    assert result.engine == "fused" and played[0] == 160
    assert_equals_cpu(result, unbroken)


def test_a_run_moves_to_the_card_and_says_what_to_do_when_it_is_gone(card, monkeypatch, tmp_path):
    def run(engine, resume=tmp_path / "run.nc"):
        return jb.simulate(AGENT, ENV, 300, 40, engine=engine, resume=resume)

    # The kernel's proof makes calls of its own.
    unbroken = run("cuda", resume=None)
    for name in ("fused", "cuda"):
        with stopped_after(calls=3):
            run(name)
    so_far = jb.load(tmp_path / "run.nc")
    assert so_far.engine == "cuda" and (so_far.reached == 120).all()
    with monkeypatch.context() as patch:
        patch.setattr(gpus, "find", gpus.Gpus)
        with pytest.raises(ValueError, match=r"needs an NVIDIA GPU.*Use engine='auto'"):
            run("cuda")
        assert_equals_cpu(run("auto"), unbroken)


def test_a_step_that_only_the_cpu_can_fuse_stays_there(slow_cpu):
    class Angles(jb.agents.SafeAgent):
        def index(self, problem, belief, now):
            return jnp.arctan(belief.reward + belief.width)

    with pytest.warns(RuntimeWarning, match="it uses atan"):
        assert jb.simulate(Angles(), ENV, 5).engine == "fused"


def device(platform, version):
    client = types.SimpleNamespace(platform_version=version)
    facts = {"local_hardware_id": 3, "core_count": 40, "device_kind": "Some Card"}
    return types.SimpleNamespace(platform=platform, client=client, **facts)


@pytest.mark.parametrize(
    ("seen", "bindings", "nvidia", "told"),
    [
        (device("gpu", "PJRT C API\ncuda 12090"), False, True, 'install "cuda-bindings==12.*"'),
        (device("gpu", "cuda 13000"), False, True, 'install "cuda-bindings==13.*"'),
        (device("gpu", "rocm 60400"), True, False, "cannot run on a Some Card"),
        (device("cpu", "cpu"), True, True, 'install "jax[cuda12]"'),
        (device("cpu", "cpu"), True, False, ""),
    ],
)
def test_an_unusable_gpu_is_explained(seen, bindings, nvidia, told, monkeypatch, tmp_path, recwarn):
    settings = types.SimpleNamespace(jax_platforms=None)
    monkeypatch.setattr(
        gpus, "jax", types.SimpleNamespace(local_devices=lambda: [seen], config=settings)
    )
    monkeypatch.setattr(gpus, "_has_bindings", lambda: bindings)
    monkeypatch.setattr(gpus, "_NVIDIA_DEVICE", tmp_path if nvidia else tmp_path / "none")
    result = jb.simulate(AGENT, ENV, 5)
    assert result.engine == "fused" and bool(result.engine_reason) == bool(told)
    assert told in result.engine_reason and told in repr(result)
    assert [told in str(one.message) for one in recwarn] == [True] * ("install" in told)
    with pytest.raises(ValueError, match="engine='cuda' needs an NVIDIA GPU") as refusal:
        jb.simulate(AGENT, ENV, 5, engine="cuda")
    assert told in str(refusal.value)


def test_the_first_columns_of_an_array_on_the_card(card):
    values = np.arange(70 * 5 * 2, dtype=np.int32).reshape(70, 5, 2) % 3 > 0
    function = jb.compiler.Function(jax.make_jaxpr(jnp.logical_not)(values[0]), [True])
    (result,) = function.executable(cuda.GPU)([values], 70, [Card.at(0)])
    assert isinstance(result, CardArray)
    for count in (2, 5):
        np.testing.assert_array_equal(result.leading(count), ~values[:, :count], strict=True)


@ONLY_SIMULATED
def test_a_full_card_is_left_alone(slow_cpu):
    assert jb.simulate(AGENT, ENV, 5).engine == "cuda"
    taken = Block(Card.at(0), Card.at(0).request("free_bytes") - 1000)
    with pytest.warns(RuntimeWarning, match="too little free memory"):
        assert jb.simulate(AGENT, ENV, 5).engine == "fused"
    del taken
