"""The contents of files in a bucket or a folder: `AIRWING_BLOB_URL`."""
