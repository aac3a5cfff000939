"""What people and agents write for a task, and the contract that pins it."""
