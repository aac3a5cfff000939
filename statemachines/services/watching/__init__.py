"""What a process that keeps watching a project reads. Nothing here commits."""
