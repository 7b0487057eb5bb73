"""The backend that needs no set-up: an in-process queue, SQLite and a folder."""
