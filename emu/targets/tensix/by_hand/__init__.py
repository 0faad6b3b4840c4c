"""Reader, compute and writer kernels written by hand, in the spirit of TT-Metalium.

A launch first runs the kernels one at a time, for their values, and records their commands. The
NoC simulator then times those commands. That is sound because no kernel sees a value or a clock,
and because data races on pages are refused.
"""
