"""Compile a cuTile kernel without a GPU, diagnose the result, and compile candidate fixes.

`user_module`, `frontend`, `signature`, `arguments`, `request` and `source` also run in the user's
interpreter. They and their imports must run on Python 3.10 with no package other than cuTile.
"""
