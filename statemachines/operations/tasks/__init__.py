"""The task verbs, and what they do."""
