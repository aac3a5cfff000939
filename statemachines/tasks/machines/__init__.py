"""The machines that move beside a task: its dispatches, budget, jobs and sessions."""
