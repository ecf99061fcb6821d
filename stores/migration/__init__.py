"""Where a namespace's files, documents and notes are: recording it, holding processes to it, and moving them."""
