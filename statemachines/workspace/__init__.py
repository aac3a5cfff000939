"""The project on disk: settings, snapshots, evidence and check jobs."""
