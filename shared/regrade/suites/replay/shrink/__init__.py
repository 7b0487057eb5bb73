"""Finds a smallest request that shows a change, and writes it as a test."""
