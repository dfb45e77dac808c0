"""Measurements, as ratios to a peer in the same run. scripts/bench runs them."""
