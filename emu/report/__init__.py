"""From counters to the summary, as JSON and as text; and from run folders to pages."""
