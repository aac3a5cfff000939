"""The CER protocol as pure tables and guards."""
