"""Any other paper, from a file that a reader writes."""
