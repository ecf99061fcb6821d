-- ARGV: key. Returns the metadata ('' for none), or nil if there is no such document.
local entry = redis.call('HGET', entries, ARGV[1])
return entry and metadata_of(ARGV[1], entry)
