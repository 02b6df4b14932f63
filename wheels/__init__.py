"""Builds the wheels of every platform on x86-64 Linux, and checks them there.

platforms.py  each platform's names, its Python, and how to run that Python here
build.py      the wheels and the sdist, in dist/
checks.py     what is checked of each wheel
macho.py      reading macOS's extensions
"""
