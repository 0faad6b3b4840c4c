"""From the steps of a plan to instructions, each with its cycle, units, streams and memory."""
