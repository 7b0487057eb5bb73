"""The pipeline that every suite runs on: start, work, aggregate."""
