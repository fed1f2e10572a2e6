"""Menus and displays, as entities in a hierarchy. Users know it as `sr.gui`."""
