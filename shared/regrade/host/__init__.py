"""What regrade uses of the machine it runs on."""
