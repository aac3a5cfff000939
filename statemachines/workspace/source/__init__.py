"""What stands behind `Snapshots`: hashes, kept content, patches, and facts from git."""
