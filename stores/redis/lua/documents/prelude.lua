-- Prepended to every document script. The caller passes the keys in this order.
local collections = KEYS[1] -- hash: each collection's name -> its id
local head = KEYS[2]    -- hash: id, language, position (of the last change), writes (their count), rewritten, floor,
                        -- model, scanned (the position up to which `unembedded` is complete)
local entries = KEYS[3] -- hash: key -> the digest's 32 digits, then the source as JSON
local texts = KEYS[4]   -- hash: key -> the compressed title and text
local large = KEYS[5]   -- hash: key -> the name of the hash that holds a large document's pieces
local feed = KEYS[6]    -- sorted set: key, by the position of its last change
local gone = KEYS[7]    -- sorted set: the feed's removed keys. `floor` is the position of the last one dropped
local marks = KEYS[8]   -- list: a random id (a mark) for each of the latest writes
local metadata = KEYS[9]    -- hash: key -> the digest, then the metadata as JSON
local vectors = KEYS[10]    -- hash: <n>:<key> -> piece n of the document's vectors, from 1
local embedded = KEYS[11]   -- hash: key -> the digest that its vectors were made for, then their count of pieces
local unembedded = KEYS[12] -- sorted set: keys whose vectors are missing or stale, by when they may be claimed
local to_embed = KEYS[13]   -- sorted set: the collections that have an embedding model, by when to look at each

local KEPT_MARKS = 100000

local function digits(number)
  return string.format('%d', number)
end

local function counter(field)
  return tonumber(redis.call('HGET', head, field) or 0)
end

local function now_millis()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Returns whether the collection is new.
local function create(name, id)
  if redis.call('HSETNX', head, 'id', id) == 0 then
    return false
  end
  redis.call('HSET', collections, name, id)
  redis.call('UNLINK', metadata, vectors, embedded, unembedded) -- 0.1's delete leaves these
  return true
end

local function digest_of(key)
  return string.sub(redis.call('HGET', entries, key) or '', 1, 32)
end

local function has_current_vectors(key)
  return string.sub(redis.call('HGET', embedded, key) or '-', 1, 32) == digest_of(key)
end

-- Drops the pieces of the document's vectors after the first `kept`.
local function drop_pieces(key, kept)
  while redis.call('HDEL', vectors, digits(kept + 1) .. ':' .. key) == 1 do
    kept = kept + 1
  end
end

local function drop_metadata_and_vectors(key)
  redis.call('HDEL', metadata, key)
  redis.call('HDEL', embedded, key)
  redis.call('ZREM', unembedded, key)
  drop_pieces(key, 0)
end

-- '' if there is none. Version 0.1 replaces a document and leaves its metadata, which the digest shows.
local function metadata_of(key, entry)
  local stored = redis.call('HGET', metadata, key)
  return stored and string.sub(stored, 1, 32) == string.sub(entry, 1, 32) and string.sub(stored, 33) or ''
end

-- A resent write finds its own mark, and so never undoes what another has written since.
local function is_resend(mark)
  return redis.call('LPOS', marks, mark, 'RANK', '-1', 'MAXLEN', '1000')
end

local function record_write(mark)
  redis.call('HINCRBY', head, 'writes', '1')
  if redis.call('RPUSH', marks, mark) > KEPT_MARKS then
    redis.call('LPOP', marks)
  end
end

-- `rewritten` is the last position given to a key that was already in the feed.
local function move_to_feed_end(key)
  local position = digits(redis.call('HINCRBY', head, 'position', '1'))
  if redis.call('ZADD', feed, position, key) == 0 then
    redis.call('HSET', head, 'rewritten', position)
    redis.call('ZREM', gone, key)
  end
  return position
end

local function drop_text(key)
  local pieces = redis.call('HGET', large, key)
  if pieces then
    redis.call('UNLINK', pieces)
    redis.call('HDEL', large, key)
  else
    redis.call('HDEL', texts, key)
  end
end

-- The entry, the text, the name of the pieces, and the metadata: each '' where there is none.
local function read(key)
  local entry, text = redis.call('HGET', entries, key) or '', redis.call('HGET', texts, key)
  return entry, text or '', not text and redis.call('HGET', large, key) or '', metadata_of(key, entry)
end

-- A cursor is `id:position:began:writes:mark`. The reader has the feed up to `position`, needs no deletion from
-- before `began`, and last read when write number `writes` was the latest. A Redis that was restored to a time
-- before that write has another mark under that number, or none.
local function cursor_at(position, began)
  return table.concat({
    redis.call('HGET', head, 'id'), digits(position), digits(math.max(position, began)),
    digits(counter('writes')), redis.call('LINDEX', marks, '-1') or '',
  }, ':')
end
