"""A real cluster: worker processes on this machine, talking over loopback."""

import os
import signal
from contextlib import contextmanager
from unittest import mock

import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import tiers
from tiers.distributed import gemm


@contextmanager
def two_workers(folder, memory_limit):
    with (
        mock.patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS, which later tests would inherit.
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Any free port.
            memory_limit=memory_limit,
            local_directory=folder,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with two_workers(tmp_path_factory.mktemp("workers"), "2GB") as client:
        yield client


def full_range(shape, seed):
    return np.random.default_rng(seed).integers(-(2**31), 2**31, shape, np.int32)


def test_integers_equal_the_call_on_one_machine(client):
    a, b, c = full_range((150, 301), 0), full_range((130, 301), 1), full_range((150, 130), 2)
    options = {"alpha": 3, "beta": -2, "trans_b": True, "bias": c[0], "activation": "relu"}
    lazy = gemm(da.from_array(a, 64), da.from_array(b, 100), da.from_array(c, 70), **options)
    assert_array_equal(client.compute(lazy).result(), tiers.gemm(a, b, c, **options), strict=True)


def test_floats_differ_only_by_the_order_of_their_sums(client):
    a = np.random.default_rng(0).random((150, 301), np.float32)
    lazy = gemm(da.from_array(a, 64), da.from_array(a.T, 100))
    exact = a.astype(np.float64) @ a.T
    assert_allclose(client.compute(lazy).result(), exact, rtol=301**0.5 * np.finfo(a.dtype).eps)


def test_a_worker_killed_in_mid_run_costs_only_time(client, tmp_path):
    a, b = full_range((128, 512), 0), full_range((512, 128), 1)
    victim = tmp_path / "victim"

    def load(block, block_id):
        with (tmp_path / str(os.getpid())).open("ab") as tally:
            tally.write(b".")
            loaded = tally.tell()
        if loaded == 4:  # By now this worker holds products that no other has.
            try:
                victim.symlink_to(str(os.getpid()))
            except FileExistsError:
                return block
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    lazy = gemm(da.from_array(a, 64).map_blocks(load, meta=a[:0]), da.from_array(b, 64))
    assert_array_equal(client.compute(lazy).result(timeout=120), tiers.gemm(a, b))
    client.wait_for_workers(2, timeout=120)
    assert int(victim.readlink().name) not in client.run(os.getpid).values()


@pytest.mark.slow
def test_operands_on_disk_may_be_several_times_the_memory_limit(tmp_path):
    limit, rows, depth, blocks = 300_000_000, 32, 32_768, 160
    # Each block is one of a few files. Along k, a repeats after 5 blocks and b after 3.
    files = np.random.default_rng(0).integers(-1, 2, (6, rows, depth), np.int8).astype(np.float32)
    for i, block in enumerate(files):
        np.save(tmp_path / f"{i}.npy", block)
    products = files[:, None].astype(float) @ files.mT.astype(float)
    along_k = np.arange(blocks)
    expected = np.block(
        [[products[i + along_k % 5, j + along_k % 3].sum(0) for j in (0, 1)] for i in (0, 1)]
    )

    def stored(period):
        def load(block_id):
            return np.load(tmp_path / f"{block_id[0] + block_id[1] % period}.npy")

        return da.map_blocks(load, chunks=((rows,) * 2, (depth,) * blocks), meta=files[0, :0])

    operands = stored(5), stored(3)
    assert sum(x.nbytes for x in operands) > 4 * (2 * limit)
    with two_workers(tmp_path, limit) as client:
        workers = client.run(os.getpid)
        result = client.compute(gemm(*operands, trans_b=True)).result(timeout=300)
        assert client.run(os.getpid) == workers, "a worker passed its limit, and was replaced"
    assert_array_equal(result, expected)
