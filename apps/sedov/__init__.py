"""The Euler equations in two dimensions: Sedov's blast and Sod's shock tube."""
