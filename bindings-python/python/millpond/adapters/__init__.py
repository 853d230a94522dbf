"""Hooks for other libraries. Programs import them as `millpond.dbapi` and the like."""
