"""`task run`: from an objective to a proven commit, with a program as the coordinator."""
