"""The pipelines and passes that turn a scene into pixels."""
