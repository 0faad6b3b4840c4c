"""Rewrites from program to program. `emu/compile.py` lists them in order."""
