-- Takes sessions out of Redis, each if it is still as it was copied. `list` has, for each: its name, scope, revision,
-- length, number of jobs, and expiry. Returns how many it got to, and how many of those it moved.

if format ~= '2' and worker_of_0_1_is_live() then return ok(#list / 6, 0) end
run_even_if_full()

local handled, moved = 0, 0
for i = 1, #list, 6 do
  if batch_full() then break end
  local name, scope, revision, length, jobs, expires = unpack(list, i, i + 5)
  local session = load('session', name)
  if not session or session.scope ~= scope then
    -- It was deleted, perhaps before its copy was written.
    if not archived('scope', scope) then call('ZADD', key('archive-garbage'), 'GT', now, scope) end
  elseif
    session.revision == revision and number(session.open) == 0
    and call('XLEN', key('log', scope)) == tonumber(length) and call('ZCARD', key('by-session', name)) == tonumber(jobs)
    and (call('ZSCORE', key('idle'), name) or '') == expires and (expires == '' or tonumber(expires) > now)
  then
    require_archive_format()
    drop_session(name, scope, revision, args.with_notes)
    moved = moved + 1
  end
  handled = handled + 1
end
return ok(handled, moved)
