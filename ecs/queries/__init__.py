"""Finding entities, and the views and references through which they are read and written."""
