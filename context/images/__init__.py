"""The images that a job shows its model: which ones, at what size, and their bytes."""
