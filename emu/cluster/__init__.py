"""Chips joined by links, for every family: topologies, routes and framing."""
