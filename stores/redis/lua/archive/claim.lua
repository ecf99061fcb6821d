-- Claims sessions that have been idle for `after` ms, for one archiver to copy. Each claim has a new revision.
-- Returns the claims, and 1 if more may be due.

if format ~= '2' and worker_of_0_1_is_live() then return ok('released_worker') end
run_even_if_full()

-- The job that made a child's session has the session's name.
local function parent_of(session)
  local parent, scope = unpack(call('HMGET', key('job', select(2, split_name(session.id))), 'parent', 'scope'))
  return parent and scope == session.scope and load('job', parent) or nil
end

local claims, names = {}, due('archivable', nil, now - args.after, args.limit)
for _, name in ipairs(names) do
  if batch_full() then break end
  local session = load('session', name)
  local parent = session and parent_of(session)
  local is_reservation = session and not session.agent and not session.fork_nonce
  if not session or is_reservation or number(session.open) > 0 or (parent and not ENDED[parent.status]) then
    call('ZREM', key('archivable'), name) -- the end of its job, or of its parent, lists it again
  else
    index_if_old_fork(name)
    if parent then
      update(session, {parent_scope = parent.scope, parent_session = parent.session})
      local above = key('session', parent.session) -- so that deleting the parent looks in the archive
      if call('HGET', above, 'scope') == parent.scope then call('HSETNX', above, 'revision', 0) end
    end
    update(session, {revision = call('HINCRBY', key('archive'), 'revision', 1), copying = now + args.lease})
    call('ZADD', key('archivable'), now + args.lease - args.after, name)
    local scope, keys = session.scope, call('HGETALL', key('idempotency', session.scope))
    add_work(#keys / 100)
    claims[#claims + 1] = {
      name, call('HGETALL', session.key), keys, call('LRANGE', key('unread', scope), 0, -1),
      {handed_on(session, 'agent') or false, (handed_on(session, 'mode')) or false}, session_info(name),
      call('ZSCORE', key('idle'), name), call('GET', key('serial')),
      call('XLEN', key('log', scope)), call('ZCARD', key('by-session', name)),
      call('EXISTS', key('blobs', scope)), call('EXISTS', key('notes', 'session:' .. scope)),
    }
  end
end
return ok(claims, (batch_full() or #names == tonumber(args.limit)) and 1 or 0)
