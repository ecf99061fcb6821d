-- Prepended to every session script by scripts.py, which also fills in the constants. docs/reference/storage.md lists the keys.
--
-- ARGV is the key prefix, the number of named arguments, their names and values (`args`), and then the rest (`list`).
-- A script returns {'ok', jobs made ready, tasks deferred, ...} or {refusal code, subject}. Redis does not roll back,
-- so a script makes all its checks before its first write. Events and other payloads are never parsed.

local prefix, named = ARGV[1], tonumber(ARGV[2])
local args, list = {}, {}
for i = 3, 2 + 2 * named, 2 do args[ARGV[i]] = ARGV[i + 1] end
for i = 3 + 2 * named, #ARGV do list[#list + 1] = ARGV[i] end

local call = redis.call
local clock = call('TIME')
local now = math.max(0, tonumber(clock[1]) * 1000 + math.floor(tonumber(clock[2]) / 1000)) -- a test may set 1969
local to_publish, deferred = {}, {}

local function key(kind, name)
  return name and prefix .. kind .. ':' .. name or prefix .. kind
end

local format_key = string.gsub(prefix, 'v%d+:$', 'format')
local format = call('GET', format_key)
if format and tonumber(format) > FORMAT_VERSION then return {'newer_format', format} end

-- A tenant's session, group, idempotency key or consumer is stored under a qualified name: see records/tenants.py.
local function qualify(tenant, name)
  return tenant and tenant .. '\31' .. name or name
end

-- The tenant, which is nil for the operator, and the name within it.
local function split_name(stored)
  local tenant, name = string.match(stored, '^(.+)\31(.*)')
  return tenant, name or stored
end

-- Redis keeps a marker for each thing that has moved to the archive: a 'session', its 'scope', its 'files', a 'job' or
-- an idempotency 'key'. So a name that is unknown needs no database, and one that is known is never used afresh.
-- They are hashed into many small hashes, which Redis packs tightly.
local has_archive = format == '2' and call('HEXISTS', key('archive'), 'used') == 1

local function marker(kind, name)
  local hash = redis.sha1hex(kind .. ':' .. name)
  return key('archived', string.format('%04x', tonumber(hash:sub(1, 4), 16) % 16384)), hash:sub(5, 18)
end

-- For a session or a scope, the revision of its copy in the archive. For the others, '1'. False if there is no marker.
local function archived(kind, name)
  return has_archive and call('HGET', marker(kind, name))
end

local function no_job(id)
  return archived('job', id) and {'archived', id} or {'no_job', id}
end

local before_reply -- lifecycle.lua defines it

local function ok(...)
  if before_reply then before_reply() end
  return {'ok', to_publish, deferred, ...}
end

-- Wakes the topic's watchers, and returns the number of processes that watch it.
local function signal(topic)
  return call('PUBLISH', key('signal', topic), '')
end

local function number(value)
  return tonumber(value or 0)
end

-- At maxmemory, Redis checks only a script's first write. A DEL always passes, so the rest then runs too.
local function run_even_if_full()
  call('DEL', key('nothing'))
end

-- Redis runs one script at a time, so each does at most about one batch of work. A job that is handled counts as one
-- unit of work, and so does a message or an event. Their bytes count too, since Lua copies all that it reads.
local work = 0

local function add_work(units, bytes)
  work = work + units + (bytes or 0) / BYTES_PER_UNIT
end

local function batch_full()
  return work >= BATCH_UNITS
end

-- Leaves the rest of some work for later scripts: see resume.lua. Returns false if that task was waiting already.
local function defer(kind, subject)
  local task = kind .. ':' .. subject
  if call('ZADD', key('deferred'), 'NX', now + DEFERRED_MILLIS, task) == 0 then return false end
  deferred[#deferred + 1] = task
  return true
end

local function load(kind, name)
  local fields = call('HGETALL', key(kind, name))
  local record, bytes = {key = key(kind, name), id = name}, 0
  for i = 1, #fields, 2 do record[fields[i]], bytes = fields[i + 1], bytes + #fields[i + 1] end
  add_work(1, bytes)
  return #fields > 0 and record or nil
end

-- Sets fields in a record from `load` and in its Redis hash. The value `false` removes a field.
local function update(record, fields)
  local set, removed = {}, {}
  for name, value in pairs(fields) do
    if value then
      set[#set + 1] = name
      set[#set + 1] = value
    elseif record[name] then
      removed[#removed + 1] = name
    end
    record[name] = value or nil
  end
  if #set > 0 then call('HSET', record.key, unpack(set)) end
  if #removed > 0 then call('HDEL', record.key, unpack(removed)) end
end

-- The members of a sorted set whose time is at most `until_millis`, earliest first.
local function due(kind, name, until_millis, limit, from_millis)
  return call('ZRANGEBYSCORE', key(kind, name), from_millis or '-inf', until_millis, 'LIMIT', 0, limit)
end
