"""Search by meaning: the vectors that are stored with documents, and each host's copy of them."""
