"""The Tenstorrent family. So far: its chips' grids, and the timing of their networks."""
