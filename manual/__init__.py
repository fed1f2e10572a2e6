"""Makes the site from the pages in docs/, and its reference and api.txt from the code."""
