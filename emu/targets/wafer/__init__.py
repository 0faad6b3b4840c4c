"""The Cerebras family: lowering, routes, costs, the cycle engine, and programming by hand."""
