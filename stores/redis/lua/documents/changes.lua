-- ARGV: cursor or '', goal or '', the most entries, the most bytes.
-- Returns the next cursor, 1 if there is more, and a list of {key, entry, text, pieces, metadata}; or nil.
local id = redis.call('HGET', head, 'id')
if not id then
  return false
end

-- The cursor's position and `began`. nil if it is another collection's, or a restore has undone its last write.
local function parse_cursor(cursor)
  local owner, position, began, writes, mark = string.match(cursor, '^(%x+):(%d+):(%d+):(%d+):(%x*)$')
  if owner ~= id then
    return nil
  end
  local since = counter('writes') - tonumber(writes)
  if writes == '0' or (since >= 0 and redis.call('LINDEX', marks, digits(-1 - since)) == mark) then
    return tonumber(position), tonumber(began)
  end
end

local last = counter('position')
local position, began = 0, last
if ARGV[1] ~= '' then
  position, began = parse_cursor(ARGV[1])
  if not position or began < counter('floor') then
    return false
  end
end

local page, room = {}, tonumber(ARGV[4])
for _, key in ipairs(redis.call('ZRANGEBYSCORE', feed, '(' .. digits(position), '+inf', 'LIMIT', '0', ARGV[3])) do
  local entry, text, pieces, fields = read(key)
  page[#page + 1] = { key, entry, text, pieces, fields }
  room = room - #text - #fields
  if room <= 0 or pieces ~= '' then
    break
  end
end
position = #page > 0 and tonumber(redis.call('ZSCORE', feed, page[#page][1])) or last

-- A key that changed before the goal may have moved past it since, so the reader must also get as far as the last move.
local enough = math.max(parse_cursor(ARGV[2]) or last, counter('rewritten'))
return { cursor_at(position, began), position < enough and 1 or 0, page }
