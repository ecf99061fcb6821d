"""Hooks: the base class, running the application's, and the built-in ones."""
