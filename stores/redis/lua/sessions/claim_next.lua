-- Leases the best ready job of the worker's `modes` and agents (`list`) that has crashed at most `max_crashes` times.
-- It first chooses whose turn it is, as shares.lua says, and then among that one's jobs.

run_even_if_full()
local earlier = call('GET', key('claim', args.token))
if earlier then -- a resend
  local job = load('job', earlier)
  return job and job.token == args.token and claimed(job) or ok()
end
local named_agent = join_lane_if_ready(args.id)
if named_agent and not is_own(named_agent) and not all_workers_use_lanes() then
  offer_again(load('job', args.id)) -- a worker that claims by id may have needed this message
end

-- The first job of a lane at or after a score. Drops stale entries on its way, up to a batch in all.
local dropped = 0
local function first_job(lane, tenant, from_score)
  while dropped < SWEEP_BATCH do
    local entry = call('ZRANGEBYSCORE', lane_key(lane.name, tenant), from_score, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
    if #entry == 0 then return nil end
    local fields = call('HMGET', key('job', entry[1]), 'ready', 'crashes')
    if fields[1] and number(fields[2]) == lane.crashes then
      return {id = entry[1], score = tonumber(entry[2]), ready = tonumber(fields[1]), lane = lane}
    end
    drop_from_lane(entry[1], lane.name, tenant)
    dropped = dropped + 1
  end
end

-- Those of the lanes in which the tenant, or else the operator, has a job, and the best of those jobs.
local function best_job(candidates, tenant)
  local lanes, best = {}, nil
  for _, lane in ipairs(candidates) do
    local job = first_job(lane, tenant, 0)
    if job then
      lanes[#lanes + 1] = lane
      if not best or job.score < best.score then best = job end
    end
  end
  return lanes, best
end

local own_lanes, place = {}, nil
for mode in string.gmatch(args.modes, '%S+') do
  for _, own in ipairs(own_agents_in_lanes(mode)) do
    for crashes = 0, math.min(own.most_crashes, tonumber(args.max_crashes)) do
      local lane = {name = lane_name(mode, own.agent, crashes), agent = mode .. ':' .. own.agent, crashes = crashes}
      own_lanes[#own_lanes + 1] = lane
      local first = format == '2' and first_in_roster(lane.name)
      if first and (not place or goes_before(first, place)) then place = first end
    end
  end
end

local lanes, best = best_job(own_lanes)
if place and best then
  local operator = operator_place()
  if goes_before(operator, place) then place = operator end
end
local tenant = place and place.tenant
if tenant then lanes, best = best_job(own_lanes, tenant) end
if dropped == SWEEP_BATCH then return ok('again') end
if tenant and not best then -- its entries were all stale
  call('ZREM', key('roster', place.lane), place.ticket)
  return ok('again')
end
if not best then return ok() end
if tenant and not has_slot(tenant, 'running') then -- its cap has been lowered
  hold_surplus(tenant, best.lane.name)
  return ok('again')
end

-- Ageing: once a lane's lower priorities have been passed over often enough in a row, the job among them that has
-- waited longest goes first, if it has waited long enough. A share keeps an old backlog from delaying every new job.
local best_priority, aged, passed = math.floor(best.score / PRIORITY_STEP), nil, key('passed', tenant)
for _, lane in ipairs(lanes) do
  local lowest = math.floor(call('ZRANGE', lane_key(lane.name, tenant), -1, -1, 'WITHSCORES')[2] / PRIORITY_STEP)
  if lowest > best_priority and call('HINCRBY', passed, lane.agent, 1) >= AGEING_TURN then
    for priority = best_priority + 1, lowest do
      local job = first_job(lane, tenant, priority * PRIORITY_STEP)
      if job and job.ready <= (aged and aged.ready or now - AGEING_MILLIS) then aged = job end
    end
  elseif lowest == best_priority and lane == best.lane then
    call('HDEL', passed, lane.agent)
  end
end
for _, lane in ipairs(aged and lanes or {}) do call('HDEL', passed, lane.agent) end -- all lanes share one turn

local job = load('job', (aged or best).id)
grant_lease(job)
if place then charge_claim(tenant and place_of(tenant) or place) end
call('SET', key('claim', args.token), job.id, 'PX', 60000) -- long enough for a resend
return claimed(job)
