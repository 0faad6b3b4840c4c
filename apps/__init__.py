"""The applications. Run one with `python -m apps.NAME`."""
