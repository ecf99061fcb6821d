"""The one ranker, for collections, workspaces, histories, notes and tools."""
