"""The commands of `python -m precision`. They may import anything, and nothing imports them."""
