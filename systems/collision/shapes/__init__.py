"""One file for each kind of shape. Each fills a `ShapeKind`, and `kinds` lists them all."""
