"""What the controller remembers, and what follows from that. Nothing here reaches Codex, the disk or the journal."""
