-- Brings one batch of an archived session back. `list` is items of four values: a kind, and what RESTORE takes.
--
-- One restorer works on a session at a time. Until the 'session' item, which comes last, the session stays archived.

local name, scope = args.name, args.scope
if archived('session', name) ~= args.marker then return ok('gone') end
local restorer, staged, task = key('restorer', scope), key('restoring', scope), 'archive:' .. scope .. ':' .. name
local holder = call('GET', restorer)
if holder ~= args.nonce and (holder or not args.first) then return ok('busy') end

call('SET', restorer, args.nonce, 'PX', RESTORER_MILLIS) -- the first write, so that a full Redis takes nothing
call('ZADD', key('deferred'), now + RESTORER_MILLIS, task)

local function set_all(hash, pairs_as_json)
  local flat = cjson.decode(pairs_as_json)
  for i = 1, #flat, 1000 do call('HSET', hash, unpack(flat, i, math.min(i + 999, #flat))) end
end

-- Each is safe to repeat, so a resend or a later restorer goes on from what is there.
local RESTORE = {}

function RESTORE.events(frames)
  local at, length = 1, call('XLEN', staged)
  while at <= #frames do
    local _, stop, position, time, job, size = frames:find('^(%d+)-(%d+) (%S*) (%d+)\n', at)
    at = stop + size + 1
    if tonumber(position) == length + 1 then
      local event = frames:sub(stop + 1, at - 1)
      call('XADD', staged, position .. '-' .. time, 'j', job, 'e', event)
      mark_if_large(scope, position, event)
      length = length + 1
    end
  end
end

function RESTORE.job(id, fields, input)
  if call('EXISTS', key('job', id)) == 1 then return end
  set_all(key('job', id), fields)
  call('SET', key('input', id), input)
  local job = load('job', id)
  local group = counts_in_group(job) and job.group
  unmark_job(id, job.idempotency_key, group)
  call('ZADD', key('jobs'), job.serial, id)
  for _, index in ipairs({'status', 'agent', 'mode', 'session', 'tenant', 'origin', job.parent and 'parent' or 'group'}) do
    if job[index] then call('ZADD', key('by-' .. index, job[index]), job.serial, id) end
  end
  if job.idempotency_key then call('HSET', key('idempotency'), job.idempotency_key, id) end
  if group and job.ended then call('ZADD', key('ended', group), job.ended, id) end
  update(job, {ended = false})
end

function RESTORE.unread(id, index, event)
  if call('LLEN', key('inbox', id)) == tonumber(index) then call('RPUSH', key('inbox', id), event) end
end

function RESTORE.note(note_key, value)
  if call('HSETNX', key('notes', 'session:' .. scope), note_key, value) == 0 then return end
  call('ZADD', key('note-order', 'session:' .. scope), value:sub(17, 17), value:sub(1, 16) .. note_key)
end

function RESTORE.session(fields, keys, unread)
  set_all(key('session', name), fields)
  set_all(key('idempotency', scope), keys)
  for _, id in ipairs(cjson.decode(unread)) do call('RPUSH', key('unread', scope), id) end
  if call('EXISTS', staged) == 1 then call('RENAME', staged, key('log', scope)) end
  if args.expires then call('ZADD', key('idle'), args.expires, name) end
  local fork_serial = call('EXISTS', key('by-session', name)) == 0 and call('HGET', key('session', name), 'fork_serial')
  if fork_serial then call('ZADD', key('forks', (split_name(name))), fork_serial, name) end
  call('ZADD', key('archivable'), now + 1000, name) -- time for whoever wanted it to use it
  unmark('session', name)
  unmark('scope', scope)
  call('HINCRBY', key('archive'), 'sessions', -1)
  call('UNLINK', restorer)
  call('ZREM', key('deferred'), task)
end

for i = 1, #list, 4 do RESTORE[list[i]](unpack(list, i + 1, i + 3)) end
return ok('done')
