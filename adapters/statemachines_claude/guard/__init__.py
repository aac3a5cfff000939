"""Which tools and paths each agent may use. The task protocol's own rules are the core's."""
