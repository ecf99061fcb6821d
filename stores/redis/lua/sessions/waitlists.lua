-- The part of sweep.lua that wakes the jobs on waitlists, as far as their limits have room.
--
-- A woken job has reserved nothing: it asks again once it has a slot, so jobs that get their slots late make no burst.
-- Meanwhile `woken:<limit>` keeps room for it, for a short time.

local WAKE_BATCH = SWEEP_BATCH / 2 -- choosing a job costs about as much as waking it
local WOKEN_MILLIS = 2000

local function first_of_each_class(name)
  local firsts = {}
  for class = 0, 5 do
    local from = class * CLASS_STEP
    local entry = call('ZRANGEBYSCORE', key('waitlist', name), from, from + CLASS_STEP - 1, 'WITHSCORES', 'LIMIT', 0, 1)
    if entry[1] then
      firsts[#firsts + 1] = {id = entry[1], priority = math.floor(class / 2), new = class % 2 == 1, since = entry[2] - from}
    end
  end
  return firsts
end

local function next_waiter(name)
  local firsts, state = first_of_each_class(name), key('waitlist-state', name)
  local best, second, aged = firsts[1], firsts[2], nil
  -- Jobs at their first call join the others' round one at a time. So a flood is not all begun before any of it ends,
  -- and long jobs do not shut a new one out.
  if second and second.priority == best.priority then
    if math.max(second.since, number(call('HGET', state, 'joined'))) < best.since then best = second end
  end
  -- Ageing, as in claim_next.lua.
  if firsts[#firsts].priority == best.priority then
    call('HDEL', state, 'passed')
  elseif call('HINCRBY', state, 'passed', 1) >= AGEING_TURN then
    for _, first in ipairs(firsts) do
      if first.priority > best.priority and first.since <= (aged and aged.since or now - AGEING_MILLIS) then aged = first end
    end
    if aged then call('HDEL', state, 'passed') end
  end
  best = aged or best
  if best.new then call('HSET', state, 'joined', string.format('%.3f', now_micros / 1000)) end
  return best.id
end

-- Version 0.1's scripts end or take over a job without releasing its reservations.
local function drop_stale_reservation(budget)
  local id = call('HRANDFIELD', key('reserved', budget))
  if id and id ~= 'total' and call('HEXISTS', key('job', id), 'token') == 0 then drop_reservation(budget, id) end
end

local function room_under(limit, waiter_id)
  local woken = number(call('GET', key('woken', limit)))
  if string.find(limit, '^pace:') then return now_micros + WAKE_AHEAD_MICROS - free_at(limit) - woken end
  drop_stale_reservation(limit)
  local caps = call('HMGET', key('job', waiter_id), 'wait_max_tokens', 'wait_max_cost')
  local budget = load_budget(limit, caps[1], caps[2])
  if not budget or is_spent(budget) then return math.huge end -- they wake to fail
  return unreserved(budget) - woken
end

-- The tenant whose waitlist is next. Nil for the operator's, and for a budget's only one.
local function next_tenant(limit)
  local first = call('ZRANGE', key('waitlist-turns', limit), 0, 0)[1]
  return first ~= '' and first or nil
end

local function first_waiter(limit)
  return call('ZRANGE', waitlist_key(limit, next_tenant(limit)), 0, 0)[1]
end

-- Handles up to `most` of a limit's jobs, and returns how many.
local function wake_waitlist(limit, most)
  local first, handled = first_waiter(limit), 0
  local room = first and room_under(limit, first) or 0
  while room > 0 and handled < most and first_waiter(limit) do
    local tenant = next_tenant(limit)
    local id = next_waiter(waitlist_name(limit, tenant))
    local job = load('job', id)
    local turn = is_shared_by_tenants(limit) and call('ZSCORE', key('waitlist-turns', limit), tenant or '')
    drop_from_waitlist(limit, tenant, id)
    if job and job.status == 'waiting' and job.waitlist == limit then
      update(job, {woken = 1})
      make_ready(job)
      -- Later wakes leave the expiry alone. Otherwise the room of a job that no worker claims would be kept for ever.
      call('SET', key('woken', limit), 0, 'NX', 'PX', WOKEN_MILLIS)
      call('INCRBY', key('woken', limit), job.wait_amount)
      room = room - job.wait_amount
      if turn then
        call('HSET', key('shares'), limit, turn)
        call('ZADD', key('waitlist-turns', limit), 'XX', 'INCR', turn_cost(job), tenant or '')
      end
    end
    handled = handled + 1
  end
  if not first_waiter(limit) then call('SREM', key('waitlists'), limit) end
  return handled
end

-- True if it stopped at the batch size.
local function wake_waitlists()
  local left = WAKE_BATCH
  for _, limit in ipairs(call('SRANDMEMBER', key('waitlists'), SWEEP_BATCH)) do
    left = left - wake_waitlist(limit, left)
    if left == 0 then return true end
  end
  return false
end
