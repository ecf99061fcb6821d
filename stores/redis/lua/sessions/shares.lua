-- The order in which tenants get free slots. Shared by several scripts.
--
-- The tenant with the lowest level goes first: its running jobs, divided by its weight and rounded down. So long jobs
-- do not win a tenant more slots than short ones. Within a level the lowest pass goes first, which each claim raises by
-- one over the weight. So weights hold on a few slots too. The operator takes part with a weight of 1.
--
-- Each lane has a roster of the tenants that have ready jobs in it. The score is the level, and the member is the
-- tenant's ticket: its pass, padded so that it sorts as text, and its name.

local PASS_CHARS = 19
local MOST_LAG = 4 -- a tenant that its level has held back makes up for this many rounds at most

local function ticket(pass, tenant)
  return string.format('%019.4f', pass) .. (tenant or '')
end

local function place_of(tenant)
  local running, weight, pass = unpack(call('HMGET', key('tenant', tenant), 'running', 'weight', 'pass'))
  weight, pass = tonumber(weight or 1), number(pass)
  return {tenant = tenant, weight = weight, pass = pass, level = math.floor(number(running) / weight)}
end

local function operator_place()
  local pass, running = unpack(call('HMGET', key('shares'), 'operator', 'running'))
  return {weight = 1, pass = number(pass), level = call('ZCARD', key('by-status', 'running')) - number(running)}
end

local function goes_before(a, b)
  if a.level ~= b.level then return a.level < b.level end
  if a.pass ~= b.pass then return a.pass < b.pass end
  return (a.tenant or '') < (b.tenant or '')
end

-- Moves the tenant to `place` in each roster that it is in.
local function reposition(place, old_pass)
  for _, lane in ipairs(call('SMEMBERS', key('rosters', place.tenant))) do
    if old_pass then call('ZREM', key('roster', lane), ticket(old_pass, place.tenant)) end
    call('ZADD', key('roster', lane), place.level, ticket(place.pass, place.tenant))
  end
end

local function set_pass(place, pass)
  local old_pass, text = place.pass, string.format('%.4f', pass)
  place.pass = tonumber(text)
  if not place.tenant then return call('HSET', key('shares'), 'operator', text) end
  call('HSET', key('tenant', place.tenant), 'pass', text)
  reposition(place, old_pass)
end

-- `clock` is the highest pass that has been served.
local function charge_claim(place)
  local clock = number(call('HGET', key('shares'), 'clock'))
  if place.pass > clock then call('HSET', key('shares'), 'clock', string.format('%.4f', place.pass)) end
  set_pass(place, math.max(place.pass, clock - MOST_LAG) + 1 / place.weight)
end

local function join_roster(tenant, lane)
  local place, rosters = place_of(tenant), key('rosters', tenant)
  if call('EXISTS', rosters) == 0 then -- having had no ready job earns it nothing
    set_pass(place, math.max(place.pass, number(call('HGET', key('shares'), 'clock'))))
  end
  call('SADD', rosters, lane)
  call('ZADD', key('roster', lane), place.level, ticket(place.pass, tenant))
end

local function leave_roster(tenant, lane)
  call('SREM', key('rosters', tenant), lane)
  call('ZREM', key('roster', lane), ticket(place_of(tenant).pass, tenant))
end

-- The place of the tenant whose turn it is in a lane, if any has a ready job there.
local function first_in_roster(lane)
  local first = call('ZRANGE', key('roster', lane), 0, 0)[1]
  if not first then return nil end
  local place = place_of(string.sub(first, PASS_CHARS + 1))
  place.lane, place.ticket = lane, first
  return place
end
