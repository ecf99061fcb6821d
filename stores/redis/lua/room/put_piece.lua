-- Stores one piece of a large blob in the hash KEYS[1], if the rest fits too. Otherwise it frees the blob's pieces.
-- ARGV: the blob's name and size; after the first call, a piece's number and its bytes.
-- Returns the number of the piece to send next, DONE or NO_ROOM. Since Redis says what is missing, writers of the same
-- blob share the work, and none counts on a piece that another has freed.

local call, blobs = redis.call, KEYS[1]
local name, size, sent = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3] or -1)
local count = math.ceil(size / PIECE_BYTES)
if call('HEXISTS', blobs, name) == 1 then return DONE end

local missing = {}
for number = 0, count - 1 do
  if call('HEXISTS', blobs, name .. ':' .. number) == 0 then missing[#missing + 1] = number end
end

-- Pieces go last first, and piece 0 is stored together with the count. So piece 0 alone shows that version 0.1
-- is writing the same blob. It starts at 0 and never looks back, so its pieces must stay.
local function refuse()
  if missing[1] == 0 then
    for number = 1, count - 1 do call('HDEL', blobs, name .. ':' .. number) end
  end
  return NO_ROOM
end

if #missing > 0 and not has_room(math.min(size, #missing * PIECE_BYTES)) then return refuse() end
if sent == missing[#missing] then
  local reply = redis.pcall('HSET', blobs, name .. ':' .. sent, ARGV[4])
  if type(reply) == 'table' then return string.find(reply.err, 'OOM ', 1, true) and refuse() or reply end
  table.remove(missing)
end
if #missing > 0 then return missing[#missing] end
call('HSET', blobs, name, count)
return DONE
