-- Forgets one batch of a mode's agents that have no ready job and that no worker has had, since a tenant may have made
-- their names up. A worker of the mode would do so too, but there may be none. Returns the cursor to go on from.
-- `lists` is the start of the keys of their lists in Celery.

run_even_if_full()
local cursor, agents = unpack(call('ZSCAN', key('lanes', args.mode), args.cursor, 'COUNT', BATCH_UNITS))
for i = 1, #agents, 2 do
  local agent = agents[i]
  local uses = call('SISMEMBER', key('served'), 'agent:' .. agent)
  for crashes = 0, tonumber(agents[i + 1]) do
    local lane = lane_name(args.mode, agent, crashes)
    uses = uses + call('EXISTS', lane_key(lane), key('tenant-jobs', lane))
  end
  if uses == 0 then
    call('ZREM', key('lanes', args.mode), agent)
    call('UNLINK', args.lists .. agent)
  end
end
return ok(cursor)
