"""The part of the GPU lessons that running them without a GPU does not reach."""

import numpy as np
import pytest

from tiers.learn.gpu import launch, time_on_gpu

TWICE = 'extern "C" __global__ void run(float* x, float by) { x[threadIdx.x] *= by; }'


def test_a_kernel_is_counted_on_the_simulator_and_then_run_once_on_the_gpu(double):
    x = np.arange(4, dtype=np.float32)
    assert launch(TWICE, (1,), (4,), x, np.float32(2)).stores == 4
    assert x.tolist() == [0, 2, 4, 6]
    assert len(double.state.launches) == 1


@pytest.mark.slow
def test_the_ladder_is_timed_beside_cublas(double, capsys):
    time_on_gpu(["cuda:coalesced"], "float32", n=4)
    printed = capsys.readouterr().out
    assert "cuda:coalesced" in printed and "bare-cublas" in printed
