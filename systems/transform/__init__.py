"""Where things are, and how a child's place follows its parent's."""
