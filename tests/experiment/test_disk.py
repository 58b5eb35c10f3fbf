"""Saving where the disk is full, locked or private."""

import errno
import fcntl
import gc
import os
import resource
import signal
import stat
import tracemalloc

import h5py
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.experiment import archive
from jaxbandit.experiment.draft import Draft
from tests.experiment.toys import Push, Wall, assert_same


@pytest.fixture(scope="module")
def result():
    return jb.simulate(Push(), Wall(), 100, 500)


@pytest.fixture
def room():
    """Sets the size past which every write fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size=before[0]: resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_raises_and_the_result_saves_elsewhere(result, tmp_path, room):
    result.save(path := tmp_path / "run.nc")
    sound = path.read_bytes()
    # In the header, in the arrays, in the manifest and in the checksum.
    for size in (0, 100, 5000, len(sound) // 2, len(sound) - 100, len(sound) - 3):
        with pytest.raises(OSError, match=r"run\.nc'") as caught:
            room(size)
            try:
                result.save(path)
            finally:
                room()
        assert caught.value.errno == errno.EFBIG
        assert [file.read_bytes() for file in tmp_path.iterdir()] == [sound]
    del caught
    gc.collect()
    result.save(tmp_path / "elsewhere.nc")
    assert_same(jb.load(tmp_path / "elsewhere.nc"), result)


def test_what_a_full_disk_refused_can_be_read_back(tmp_path, room):
    with Draft(tmp_path / "draft", 0o600) as draft:
        room(4)
        draft.write(b"abcdefgh")
        draft.seek(6)
        draft.write(b"XYZ")
        room()
        draft.seek(2)
        draft.readinto(found := bytearray(b"?" * 8))
    assert found == b"cdefXYZ\0"


def test_ctrl_c_while_hdf5_writes_arrives_after_it_has_closed(result, tmp_path, monkeypatch):
    def interrupted(draft, data):
        signal.raise_signal(signal.SIGINT)
        return write(draft, data)

    write, files = Draft.write, h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE)
    monkeypatch.setattr(Draft, "write", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            result.save(tmp_path / "run.nc")
    finally:
        assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    assert h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE) == files
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_file_keeps_its_permissions(result, tmp_path, mode):
    (path := tmp_path / "run.nc").touch()
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    os.utime(path, (0, 0))
    path.chmod(mode)
    result.save(path)
    found = path.stat()
    assert (stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid) == (mode, *owner)
    assert found.st_mtime > 0


def test_files_need_no_lock(result, tmp_path, monkeypatch):
    """HDF5's own driver fails on a file that is locked, as it does where nothing can be."""

    def locked_first(target, *arguments, **options):
        (path,) = tmp_path.iterdir() if any(tmp_path.iterdir()) else [target]
        with open(path, "ab") as holder:
            fcntl.flock(holder, fcntl.LOCK_EX)
            return opened(target, *arguments, **options)

    opened = archive.h5netcdf.File
    monkeypatch.setattr(archive.h5netcdf, "File", locked_first)
    result.save(tmp_path / "run.nc")
    assert_same(jb.load(tmp_path / "run.nc"), result)


def test_saving_makes_no_copy_of_a_large_array(tmp_path):
    groups = {"large": archive.Group({"values": np.ones(1 << 23, np.float32)})}
    tracemalloc.start()
    archive.write(tmp_path / "large.nc", "test", groups)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 23
