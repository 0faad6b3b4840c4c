"""What a device holds while it runs: its session, its figures and its run folder."""
