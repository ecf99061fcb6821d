-- Taking a session out of Redis once the archive has it. Shared by several scripts.
--
-- The session's own keys go at once, in exchange for its markers. Its jobs follow in batches. At every moment each job
-- has either its record or its marker.

local function mark(kind, name, value)
  local shard, field = marker(kind, name)
  return call('HSET', shard, field, value or 1) == 1
end

local function unmark(kind, name)
  return call('HDEL', marker(kind, name)) == 1
end

-- From now on 0.1 refuses the namespace, since it would take an archived session for a new one.
local function require_archive_format()
  if has_archive then return end
  call('SET', format_key, 2)
  call('HSET', key('archive'), 'used', 1)
  has_archive = true
end

-- `group` and `ended`, the job's place in that group's order of endings, are for a job that counts in its group.
local function mark_job(id, idempotency_key, group, ended)
  if not mark('job', id) then return end
  if idempotency_key then mark('key', idempotency_key) end
  if group then
    call('HINCRBY', key('group', group), 'archived', 1)
    local until_now = number(call('HGET', key('group', group), 'archived_until'))
    call('HSET', key('group', group), 'archived_until', math.max(until_now, number(ended)))
  end
end

local function unmark_job(id, idempotency_key, group)
  if not unmark('job', id) then return end -- so a repeat spares a key that another job has had since
  if idempotency_key then unmark('key', idempotency_key) end
  if group then call('HINCRBY', key('group', group), 'archived', -1) end
end

local function drop_jobs(name, scope)
  while true do
    local id = call('ZRANGE', key('by-session', name), 0, 0)[1]
    if not id then return end
    if batch_full() then return defer('archive', scope .. ':' .. name) end
    local idempotency_key, group, parent = unpack(call('HMGET', key('job', id), 'idempotency_key', 'group', 'parent'))
    group = not parent and group
    mark_job(id, idempotency_key, group, group and call('ZSCORE', key('ended', group), id))
    purge_job(id)
    call('ZREM', key('by-session', name), id)
  end
end

-- What the archive has of a session beside its jobs, or what a restore that was cut short has left of that.
local function drop_contents(scope, with_notes)
  add_work(call('ZCARD', key('large', scope)))
  for _, kind in ipairs({'log', 'restoring', 'large', 'idempotency', 'unread', 'snapshot'}) do
    call('UNLINK', key(kind, scope))
  end
  local owner = 'session:' .. scope
  call('UNLINK', key('vectors', owner))
  if with_notes then call('UNLINK', key('notes', owner), key('note-order', owner)) end
end

-- No archived job or session has a higher serial, so a listing's first pages need no database.
local function raise_newest(serial)
  if serial > number(call('HGET', key('archive'), 'newest')) then call('HSET', key('archive'), 'newest', serial) end
end

local function drop_session(name, scope, revision, with_notes)
  if mark('session', name, revision) then call('HINCRBY', key('archive'), 'sessions', 1) end
  mark('scope', scope, revision)
  local latest = call('ZRANGE', key('by-session', name), -1, -1, 'WITHSCORES')[2]
  raise_newest(number(latest or call('HGET', key('session', name), 'fork_serial')))
  call('UNLINK', key('session', name))
  for _, zset in ipairs({key('idle'), key('archivable'), key('forks', (split_name(name)))}) do call('ZREM', zset, name) end
  drop_contents(scope, with_notes)
  drop_jobs(name, scope)
end
