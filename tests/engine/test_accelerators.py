"""What can be known about GPUs and TPUs without one. On a card, the kernel runs there instead."""

import re
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.compiler import cuda
from jaxbandit.engine import trial, tuning
from jaxbandit.engine.fused import CudaEngine, FusedEngine
from jaxbandit.engine.scan import ScanEngine
from jaxbandit.engine.select import expected_seconds
from tests.compiler.simulator import simulated_card
from tests.replay import batch_of
from tests.test_reference_agreement import off_axis

CASES = {
    "two_axes": (jb.agents.NCSLUCB(iota=0.1), jb.instances.two_axes()),
    "64x8": (jb.agents.NCSLUCB(confidence="tight"), off_axis(64, 8)),
}


def final(engine, batch, horizon):
    return engine.advance(batch, engine.start(batch), 0, [horizon // 3, horizon])


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_agrees_with_both_other_engines(case):
    batch = batch_of(*CASES[case], 200, trials=40)
    with simulated_card():
        carry, record = final(CudaEngine(), batch, 200)
    jax.tree.map(np.testing.assert_array_equal, (carry, record), final(FusedEngine(), batch, 200))
    # XLA rounds differently, which may turn a near tie in a trial or two.
    same = (final(ScanEngine(), batch, 200)[0].pulls == carry.pulls).all(axis=1)
    assert same.sum() >= 38


@pytest.mark.parametrize("case", CASES)
def test_float32_ptx_has_no_float64_and_assembles(case, tmp_path):
    ptx = cuda.ptx(CudaEngine().prepare(batch_of(*CASES[case], 200)))
    assert ".entry trials" in ptx and "fma.rn.f32" in ptx and ".f64" not in ptx
    assembler = Path(pytest.importorskip("nvidia.cuda_nvcc").__path__[0], "bin", "ptxas")
    (tmp_path / "kernel.ptx").write_text(ptx)
    for card in ("sm_75", "sm_90"):
        command = [assembler, "-v", f"-arch={card}", "kernel.ptx"]
        report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        if case == "two_axes":
            assert " 0 bytes spill stores" in report.stderr


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("case", CASES)
def test_scan_lowers_at_full_precision_with_no_open_loop_in_a_round(case, platform, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    job = batch_of(*CASES[case], 200).job

    def play(number):
        one = job._replace(trial=number)
        ends = np.array([200], np.int32)
        return trial.advance(one, trial.start(one)[0], np.int32(0), ends, tuning.blocked_loop)

    traced = jax.jit(jax.vmap(play)).trace(np.arange(64, dtype=np.uint32))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    products = re.findall(r"dot_general.*", text)
    assert products and all("HIGHEST, HIGHEST" in product for product in products)
    assert "f64" not in text
    # The one loop of unknown length is that over blocks of rounds.
    assert str(traced.jaxpr).count("while[") == 1


def test_the_accelerators_loop_gives_the_cpus_result(monkeypatch):
    def run():
        job = batch_of(*CASES["64x8"], 75).job

        def play(number):
            one = job._replace(trial=number)
            ends = np.array([7, 75], np.int32)
            return trial.advance(one, trial.start(one)[0], np.int32(0), ends, tuning.blocked_loop)

        return jax.jit(jax.vmap(play))(np.arange(4, dtype=np.uint32))[1].regret

    expected = run()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    np.testing.assert_allclose(run(), expected, rtol=1e-5)


def test_auto_keeps_small_batches_on_the_cpu_and_sends_large_ones_to_a_gpu(monkeypatch):
    monkeypatch.setattr("jaxbandit.engine.select.core_count", lambda: 2)
    kernel = FusedEngine().prepare(batch_of(*CASES["two_axes"], 200))
    fused, scan = expected_seconds(kernel, 10, 900_000)
    assert fused < scan
    fused, scan = expected_seconds(kernel, 1_000_000, 900_000)
    assert scan < fused


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_cuda_without_a_card_says_what_is_missing():
    with pytest.raises(ValueError, match="engine='cuda' needs an NVIDIA GPU"):
        jb.simulate(*CASES["two_axes"], horizon=10, engine="cuda")
