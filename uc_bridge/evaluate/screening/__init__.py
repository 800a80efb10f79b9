"""Checks on a cohort before it is compared: what would make a result look better than it is."""
