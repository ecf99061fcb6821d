-- Counts the ready jobs of the worker's `modes` by agent: for each of its own (`list`), and for a sample of the others.

run_even_if_full()
call('ZREMRANGEBYSCORE', key('schedulers'), '-inf', now)
call('ZADD', key('schedulers'), now + SCHEDULER_MILLIS, args.worker)

local backlog = {}

-- Adds an agent to the reply, with the ids and ages of its first jobs. Returns its number of jobs.
local function report(mode, agent, most_crashes, listed)
  local within, beyond, first = 0, 0, {}
  for crashes = 0, tonumber(most_crashes) do
    local name, count = lane_name(mode, agent, crashes), 0
    for _, lane in ipairs({lane_key(name), format == '2' and key('tenant-jobs', name) or nil}) do
      for _, id in ipairs(#first < listed and call('ZRANGE', lane, 0, listed - #first - 1) or {}) do
        local times = call('HMGET', key('job', id), 'ready', 'created')
        if times[1] then first[#first + 1] = {id, now - times[2]} else call('ZREM', lane, id) end
      end
      count = count + call('ZCARD', lane)
    end
    if crashes <= tonumber(args.max_crashes) then within = within + count else beyond = beyond + count end
  end
  if within + beyond == 0 then
    call('ZREM', key('lanes', mode), agent)
    call('HDEL', key('passed'), mode .. ':' .. agent)
  end
  backlog[#backlog + 1] = {mode, agent, within, beyond, first}
  return within + beyond
end

for mode in string.gmatch(args.modes, '%S+') do
  local in_lanes, ready = 0, 0
  for _, own in ipairs(own_agents_in_lanes(mode)) do
    in_lanes = in_lanes + report(mode, own.agent, own.most_crashes, 1)
  end
  local sample = call('ZRANDMEMBER', key('lanes', mode), BACKLOG_SAMPLE)
  for _, agent in ipairs(sample) do
    if not is_own(agent) then
      local most_crashes = call('ZSCORE', key('lanes', mode), agent)
      in_lanes = in_lanes + report(mode, agent, most_crashes, math.ceil(BACKLOG_SAMPLE / #sample))
    end
  end
  -- A job that is missing from its lane joins it with its message. Sampling finds it if that message is lost.
  for rank = 0, 3 do ready = ready + call('ZCARD', key('ready', mode .. ':' .. rank)) end
  for rank = 0, ready > in_lanes and 3 or -1 do
    for _, id in ipairs(call('ZRANDMEMBER', key('ready', mode .. ':' .. rank), BACKLOG_SAMPLE)) do
      join_lane_if_ready(id)
    end
  end
end
return ok(now, backlog)
