"""What the families of machines share: their interface, counters and measurements."""
