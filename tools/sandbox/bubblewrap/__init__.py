"""The built-in `Sandbox`, on Linux namespaces. It is imported only where a mode binds `code`."""
