"""The public classes, and the recording of their calls as a program."""
