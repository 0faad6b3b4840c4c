"""The Groq family: a statically scheduled chip, whose compiler decides every cycle."""
