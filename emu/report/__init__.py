"""From counters to the summary, as JSON and as text."""
