"""Implementations of the queue, store and files ports."""
