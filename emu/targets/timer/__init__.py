"""The fast engine's clock. It knows instructions and messages, and no machine family."""
