"""Somatic mutations: reading them, and keeping them in a cohort."""
