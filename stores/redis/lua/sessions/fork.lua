-- Copies the start of one session's log into a reserved one. Returns the source's scope if it must be called again.
--
-- The copy grows in batches under `fork:<nonce>`, and becomes the target's log at once when it is whole.

local source, target = load('session', args.source), load('session', args.target)
local revision = not source and archived('session', args.source)
if revision then return {'archived', revision} end
if not source or source.scope ~= (args.scope or source.scope) then return {'no_session', args.source} end
if not target then return {archived('session', args.target) and 'session_exists' or 'no_session', args.target} end
if target.fork_nonce == args.nonce then return ok() end
if target.agent or target.fork_nonce then return {'session_exists', args.target} end

local copy, task = key('fork', args.nonce), 'fork:' .. args.nonce
for position = call('XLEN', copy) + 1, tonumber(args.length) do
  if batch_full() then
    call('ZADD', key('deferred'), now + ABANDONED_FORK_MILLIS, task)
    return ok(source.scope)
  end
  local entry = call('XRANGE', key('log', source.scope), position, position)[1]
  if not entry then break end
  local event = entry[2][4]
  call('XADD', copy, entry[1], unpack(entry[2]))
  mark_if_large(target.scope, position, event)
  add_work(0.2, 2 * #event)
end

-- A child's session lasts as long as its parent's. The fork has no parent, so it takes an ancestor's retention.
local owner = source
for _ = 1, 8 do -- deeper than children can nest
  local parent, scope = unpack(call('HMGET', key('job', select(2, split_name(owner.id))), 'parent', 'scope'))
  local above = parent and scope == owner.scope and load('session', call('HGET', key('job', parent), 'session') or '')
  if not above or number(owner.retention) > 0 then break end
  owner = above
end

local fields = {
  fork_nonce = args.nonce, knowledge = source.knowledge, notebook = source.notebook, retention = owner.retention,
}
for _, field in ipairs(INHERITED) do
  local name, untried = handed_on(source, field)
  fields[field] = name
  for _, also in ipairs(untried and {field .. '_source', 'earlier_' .. field} or {}) do fields[also] = source[also] end
end
fields.filter = source.filter
-- Every fork gets the filter's event, which keeps 0.1 from running it, and the import's, which makes hooks check it.
for _, at in ipairs({'filter_at', 'imported_at'}) do
  fields[at] = source[at]
  if number(source[at]) > tonumber(args.length) then
    local event = call('XRANGE', key('log', source.scope), source[at], source[at])[1][2]
    fields[at] = call('XLEN', copy) + 1
    call('XADD', copy, string.format('%d-%d', fields[at], now), unpack(event))
  end
end
update(target, fields)
index_fork(args.target, now)
if call('EXISTS', copy) == 1 then call('RENAME', copy, key('log', target.scope)) end
call('ZREM', key('deferred'), task)
call('ZREM', key('idle'), args.target)
schedule_expiry(args.target)
return ok()
