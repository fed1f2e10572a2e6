"""The inspector. Only `screen` and the panels import imgui, and not before it is first opened."""
