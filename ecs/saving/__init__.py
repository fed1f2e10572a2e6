"""Snapshots and saves. Both are a document of plain data and arrays, in one container format."""
