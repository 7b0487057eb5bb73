"""The three cloud functions: HTTP around the application layer."""
