"""Each verb, declared once: it gathers facts, decides, and commits."""
