"""How many threads a call may use, which threads those are, and how they hear Ctrl-C.

threads.pyx    how many
pool.pyx       our own threads, and how they share a job
openmp.py      PyTorch's threads, which we borrow in a process that has them
spinning.py    OpenBLAS's idle threads, which we send to sleep
watch.h        Ctrl-C
"""
