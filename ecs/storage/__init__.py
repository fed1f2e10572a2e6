"""The tables, and the structural changes that move entities between them."""
