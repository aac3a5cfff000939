"""How data and events become stored JSON, and come back the same. The journal and the explorer both ask here."""
