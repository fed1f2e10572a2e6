"""OBJ with its MTL, PLY and STL. Each reader takes a file's bytes and its path, and gives a `Model`."""
