"""Pure maths on convex shapes and triangles, which knows no world."""
