"""The git work of making a commit and of reading one. It knows of no task or batch."""
