"""From a table to genes, samples and a unit."""
