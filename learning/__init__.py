"""The extras for experiments: `gym` needs Gymnasium, and `cluster` needs Ray."""
