-- Returns the id, the language ('' for the default), the cursor and the embedding model ('' for none), or nil.
local id, language, model = unpack(redis.call('HMGET', head, 'id', 'language', 'model'))
return id and { id, language or '', cursor_at(counter('position'), 0), model or '' }
