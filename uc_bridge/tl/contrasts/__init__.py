"""The genes that differ between groups."""
