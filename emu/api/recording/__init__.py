"""The first stage: calls on a device become statements. It knows no machine, and runs nothing."""
