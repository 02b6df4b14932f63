"""Hand-ins, which are other people's files: finding, running, checking, timing and ranking them.

Read `hand_in` first. `languages` loads each kind of file, `forms` settles how to call it, and
`isolation` gives it a process of its own. `grade` checks one and has `timing` time it. For a whole
class, `folders` finds the files, with `archives` and `platforms`. `assessment` makes a row of
each, and `ranking` marks the rows.
"""
