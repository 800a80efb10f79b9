"""The immune microenvironment."""
