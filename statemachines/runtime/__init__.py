"""The worker, which fires timers, runs effects and tells parents of their children."""
