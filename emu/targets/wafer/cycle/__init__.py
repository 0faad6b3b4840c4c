"""The cycle engine: cores with their own memory, and wavelets that pass through routers."""
