"""The Cerebras family: lowering, costs, and the reference interpreter."""
