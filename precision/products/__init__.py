"""Matrix products on low-precision units, written once for NumPy and for devices."""
