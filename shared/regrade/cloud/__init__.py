"""The three cloud functions: HTTP around the engine."""
