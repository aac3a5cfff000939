"""The task protocol, after NCCGS, as pure tables and guards."""
