"""One TOML file for each machine, and the schema that checks it."""
