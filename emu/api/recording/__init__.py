"""Turning calls on a device into the statements of a program."""
