"""Durable, hash-chained transactions over machines."""
