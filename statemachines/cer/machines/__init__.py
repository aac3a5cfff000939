"""The machines that move beside a cycle."""
