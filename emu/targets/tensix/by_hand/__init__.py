"""Reader, compute and writer kernels written by hand, in the spirit of TT-Metalium.

A launch first runs the kernels one at a time, for their values, and notes what each does. The
networks' engine then times those notes. That is sound because no kernel sees a value or a clock,
and because a use of a page that nothing orders after its last use is refused.
"""
