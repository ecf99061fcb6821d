"""Search in texts that are in no collection, through an index in memory that is built when it is first needed."""
