"""The fast engine's timer. It knows instructions and messages, and no machine family."""
