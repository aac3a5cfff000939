"""The cycle machine: its data, table and guards."""
