"""How many threads a call may use, and how they hear Ctrl-C. Start with `threads.pyx`."""
