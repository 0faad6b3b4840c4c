"""The cycle engine: it executes a schedule with real values, and checks it on its own."""
