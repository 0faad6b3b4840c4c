"""The Groq family: a compiler that decides every cycle, and a chip that does as it is told."""
