"""Four example tests, and the toy SUTs and annotator that they are shown with."""
