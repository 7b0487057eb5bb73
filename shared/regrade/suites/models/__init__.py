"""Model tests: prompts are sent to systems under test (SUTs), and the replies are measured."""
