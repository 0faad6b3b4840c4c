"""The files that waferbench reads and writes."""
