"""Several devices, and several processes on loopback, give one device's results."""

import socket

import jaxbandit as jb
from tests.experiment import process
from tests.experiment.toys import assert_same


def test_four_devices(tmp_path):
    progress = tmp_path / "progress.nc"
    sharded = process.start("devices", tmp_path / "run.nc", progress, JAX_NUM_CPU_DEVICES="4")
    assert process.finish(sharded) == [0]
    # XLA may round differently for another number of lanes. The pulls are compared exactly.
    assert_same(jb.load(tmp_path / "run.nc"), process.linear_run(), tolerance=1e-5)
    assert (jb.load(progress).reached == 99).all()
    assert_same(process.linear_run(resume=progress), process.linear_run(), tolerance=1e-5)


def test_a_forked_worker_gives_the_numbers_or_the_cure():
    assert process.finish(process.start("forked")) == [0]


def test_two_uneven_hosts(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    direct = {"no_proxy": "127.0.0.1", "no_grpc_proxy": "127.0.0.1"}
    hosts = [process.start("host", tmp_path, port, number, **direct) for number in range(2)]
    assert process.finish(*hosts) == [0, 0]
    alone = process.toy_run(dtype="float64")
    joined, second = jb.load(tmp_path / "progress.nc"), jb.load(tmp_path / "progress.nc.1-of-2")
    assert_same(joined, process.toy_run(dtype="float64", trajectories=0))
    assert (second["swept"].reached.values.ravel() == 200).tolist() == [False] * 14 + [True] * 13
    assert second.regret.equals(alone.regret.where(second.reached == 200))
    for number in range(2):
        assert_same(jb.load(tmp_path / f"{number}.nc"), alone)
        assert (tmp_path / f"progress.nc.{number}-of-2").exists()
        assert "different arguments" in (tmp_path / f"{number}.txt").read_text()
