-- Deletes a session that has no unfinished job, with its jobs and their children's sessions. Shared by several scripts.
--
-- The session and its log go at once, which frees its name. Its jobs follow in batches, from `deleted:<scope>`.

local function expire_group_if_empty(group)
  local retention, in_archive = unpack(call('HMGET', key('group', group), 'retention', 'archived'))
  if number(retention) > 0 and number(in_archive) == 0 and call('EXISTS', key('by-group', group)) == 0 then
    call('PEXPIRE', key('group', group), retention)
  end
end

local purged_scopes = {}
local purge_session -- declared here because it and `purge_jobs` call each other

local function purge_job(id)
  local job = load('job', id)
  call('ZREM', key('jobs'), id)
  for _, index in ipairs({'status', 'agent', 'mode', 'group', 'parent', 'tenant', 'origin'}) do
    if job[index] then call('ZREM', key('by-' .. index, job[index]), id) end
  end
  if job.group then
    call('ZREM', key('ended', job.group), id)
    expire_group_if_empty(job.group)
  end
  if job.idempotency_key then call('HDEL', key('idempotency'), job.idempotency_key) end
  -- UNLINK frees a string, or a list of few items, at once. That takes far less time than reading them.
  add_work(call('LLEN', key('inbox', id)), call('STRLEN', key('input', id)) / 16)
  call('UNLINK', job.key, key('input', id), key('inbox', id), key('sent', id), key('progress', id))
end

local function purge_jobs(scope)
  while true do
    local id = call('ZRANGE', key('deleted', scope), 0, 0)[1]
    if not id then return end
    if batch_full() then return defer('purge', scope) end
    local child = call('ZPOPMIN', key('by-parent', id))[1]
    if child then
      purge_session(unpack(call('HMGET', key('job', child), 'session', 'scope')))
    else
      purge_job(id)
      call('ZREM', key('deleted', scope), id)
    end
  end
end

-- Lets go of a scope's files and notes. With `archive_due`, its rows in the archive are to be deleted by then too.
local function discard(name, scope, archive_due)
  call('SADD', key('garbage'), scope)
  purged_scopes[#purged_scopes + 1] = scope
  if archive_due then call('ZADD', key('archive-garbage'), 'GT', archive_due, scope) end
  if name and call('EXISTS', key('by-session', name)) == 1 then
    call('RENAME', key('by-session', name), key('deleted', scope))
  end
  purge_jobs(scope)
end

-- With `scope`, it spares a newer session of the same name.
function purge_session(name, scope)
  local session = load('session', name)
  if session and scope and session.scope ~= scope then return end
  call('ZREM', key('idle'), name)
  if not session or number(session.open) > 0 then return end

  scope = session.scope
  add_work(call('ZCARD', key('large', scope)))
  call('UNLINK', session.key, key('log', scope), key('large', scope), key('idempotency', scope), key('unread', scope),
    key('snapshot', scope))
  call('ZREM', key('archivable'), name)
  call('ZREM', key('forks', (split_name(name))), name)
  discard(name, scope, session.revision and math.max(now, number(session.copying))) -- a copy may still be on its way
end

-- Deletes a session that is in the archive. Its jobs' markers go with its rows: see forget_jobs.lua.
local function purge_archived(name, scope)
  call('HDEL', marker('session', name))
  call('HINCRBY', key('archive'), 'sessions', -1)
  call('HDEL', marker('scope', scope))
  call('UNLINK', key('restoring', scope), key('restorer', scope), key('large', scope))
  discard(name, scope, now)
end
