"""Tenants: the stores as one tenant sees them, and erasing one."""
