"""The engine's features, one folder each. Every one is a plugin: components, resources and systems."""
