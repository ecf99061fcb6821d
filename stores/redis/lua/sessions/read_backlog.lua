-- For up to `limit` pairs of a mode and an agent: the jobs that wait for a worker, and those that a lost worker left.

local rows, by_name, limit = {}, {}, tonumber(args.limit)

local function add(mode, agent, ready, abandoned)
  local name = mode .. ':' .. agent
  if not by_name[name] then
    if #rows == limit or ready + abandoned == 0 then return end
    by_name[name] = {mode, agent, 0, 0}
    rows[#rows + 1] = by_name[name]
  end
  local row = by_name[name]
  row[3], row[4] = row[3] + ready, row[4] + abandoned
end

-- As in read_queues.lua: only workers sweep, so without one these jobs never join a lane.
for kind, abandoned in pairs({leases = 1, timers = 0}) do
  for _, id in ipairs(call('ZRANGEBYSCORE', key(kind), '-inf', now, 'LIMIT', 0, MAX_OVERDUE)) do
    local job = call('HMGET', key('job', id), 'mode', 'agent')
    add(job[1], job[2], 1 - abandoned, abandoned)
  end
end

-- While a worker that claims by id is live, jobs join no lane. Up to MAX_OVERDUE ready jobs are looked at for those.
local unread = MAX_OVERDUE
local function add_those_in_no_lane(mode)
  for rank = 0, 3 do
    for _, id in ipairs(unread > 0 and call('ZRANGE', key('ready', mode .. ':' .. rank), 0, unread - 1) or {}) do
      local job = call('HMGET', key('job', id), 'agent', 'crashes', 'tenant')
      local lane = lane_key(lane_name(mode, job[1], job[2] or 0), job[3])
      if not call('ZSCORE', lane, id) then add(mode, job[1], 1, 0) end
      unread = unread - 1
    end
  end
end

for _, mode in ipairs(call('SMEMBERS', key('modes'))) do
  local agents, missing = #rows < limit and call('ZRANGE', key('lanes', mode), 0, limit - 1, 'WITHSCORES') or {}, 0
  for rank = 0, 3 do missing = missing + call('ZCARD', key('ready', mode .. ':' .. rank)) end
  for i = 1, #agents, 2 do
    for crashes = 0, tonumber(agents[i + 1]) do
      local lane = lane_name(mode, agents[i], crashes)
      local ready = call('ZCARD', lane_key(lane)) + call('ZCARD', key('tenant-jobs', lane))
      add(mode, agents[i], ready, 0)
      missing = missing - ready
    end
  end
  if missing > 0 then add_those_in_no_lane(mode) end
end
return ok(rows)
