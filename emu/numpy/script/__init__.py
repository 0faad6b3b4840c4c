"""`python -m emu run`: an unmodified NumPy script on an emulated machine."""
