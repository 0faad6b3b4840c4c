"""The tape: NumPy calls as instructions on immutable values, folded into loops as they come."""
