"""Plumbing that knows nothing of images or classes."""
