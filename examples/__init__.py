"""Small programs and whole games."""
