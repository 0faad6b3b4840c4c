"""The back ends: one folder for the host, and one for each family of machines."""
