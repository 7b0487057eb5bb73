"""Servers, data and small suites that many tests share."""
