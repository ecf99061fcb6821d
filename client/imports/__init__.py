"""Starting a session from a chat history or an export."""
