"""Compiling with NVRTC, for what its log says."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import cupy

from tiers.gpu import nvrtc

# After one --Ofast-compile, NVRTC optimises less for the rest of its process.
OTHER_PROCESS = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def log_of(code, options, optimised=True):
    """Compile to machine code. Only a test of resources needs the optimiser, which is slow."""
    if not optimised:
        return OTHER_PROCESS.submit(log_of, code, (*options, "--Ofast-compile=max")).result()
    # --minimal leaves out the declarations of textures and the like, and changes no instruction.
    return nvrtc.build(cupy.cuda.nvrtc, code, (*options, "--minimal", "--ptxas-options=-v"))[1]
