"""Trained models, and the file that holds one. docs/saved-models.md describes the format."""
