"""Statistics of two versions on the same requests. No I/O, and flat memory."""
