"""Calls a model's shared library from Python, here and on the board.

`--python` copies these modules, and those of `core` that they import, into a bundle. So they need
only Python 3.8 and NumPy 1.17, and name each other only as `from edgeinfer.core... import`.
"""
