"""Which store holds a namespace's files, documents and notes: checking settings against that, and moving the data."""
