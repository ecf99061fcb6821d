-- What a job has reserved for a model call, and how it is released. admit.lua makes the reservations.
--
-- A shared limit is named after the key that measures it: `pace:<model>`, or the budget of `job:<id>`, `group:<name>`
-- or `tenant:<name>`.
-- An amount is in microseconds of a rate limit, in billionths of a job's budget, and in nanodollars of the others.

local now_micros = tonumber(clock[1]) * 1e6 + tonumber(clock[2])
local CLASS_STEP = 1e13 -- above any time in milliseconds
local WAKE_AHEAD_MICROS = SLOT_WAIT_MICROS / 2 -- enough to fill the time until the next sweep

local function whole(value)
  return string.format('%d', value)
end

-- The microsecond at which a rate limit is next free.
local function free_at(limit)
  return math.max(now_micros, number(call('GET', key(limit))))
end

-- Books time under a rate limit, and returns its start. Negative time is given back.
local function book(limit, micros)
  local start = free_at(limit)
  local free = math.max(now_micros, start + micros)
  call('SET', key(limit), whole(free), 'PX', math.ceil((free - now_micros) / 1000) + 1000)
  return start
end

-- A turn whose time has come counts as used, unless the worker says that it is `unused`.
local function release_turn(job, unused)
  if not job.turn then return end
  local start, micros, limit = string.match(job.turn, '^(%d+) (%d+) (.*)')
  if unused or tonumber(start) > now_micros then book(limit, -tonumber(micros)) end
  update(job, {turn = false})
end

local function drop_reservation(budget, id)
  local reserved = key('reserved', budget)
  local amount = call('HGET', reserved, id)
  if not amount then return end
  call('HDEL', reserved, id)
  if call('HINCRBY', reserved, 'total', whole(-amount)) <= 0 then call('DEL', reserved) end
end

local function release_budgets(job)
  if not job.budgets then return end
  for budget in string.gmatch(job.budgets, '[^\n]+') do drop_reservation(budget, job.id) end
  update(job, {budgets = false})
end

-- Tenants share a rate limit. Each has a waitlist of its own for it, and `waitlist-turns` has their order.
local function is_shared_by_tenants(limit)
  return format == '2' and string.find(limit, '^pace:')
end

local function waitlist_name(limit, tenant)
  return tenant and is_shared_by_tenants(limit) and qualify(limit, tenant) or limit -- so that it is no group's
end

local function waitlist_key(limit, tenant)
  return key('waitlist', waitlist_name(limit, tenant))
end

local function drop_from_waitlist(limit, tenant, id)
  call('ZREM', waitlist_key(limit, tenant), id)
  if call('EXISTS', waitlist_key(limit, tenant)) == 1 then return end
  call('DEL', key('waitlist-state', waitlist_name(limit, tenant)))
  call('ZREM', key('waitlist-turns', limit), tenant or '')
end

-- Takes the job off its waitlist, or frees the room that a sweep woke it for.
local function leave_waitlist(job)
  if not job.waitlist then return end
  drop_from_waitlist(job.waitlist, job.tenant, job.id)
  local woken = key('woken', job.waitlist)
  if job.woken and call('DECRBY', woken, job.wait_amount) <= 0 then call('DEL', woken) end
  update(job, {woken = false})
end

local function release_call(job)
  release_turn(job)
  release_budgets(job)
  leave_waitlist(job)
end

-- A waitlist has two classes for each priority: jobs that are under way, and then jobs at their first call.
local function waitlist_score(job, since)
  local first_call = (number(job.steps) > 0 or job.parent) and 0 or 1
  return (2 * PRIORITIES[job.priority] + first_call) * CLASS_STEP + since
end

local function join_waitlist(job)
  call('ZADD', waitlist_key(job.waitlist, job.tenant), waitlist_score(job, tonumber(job.wait_since)), job.id)
  if is_shared_by_tenants(job.waitlist) then
    local turns = key('waitlist-turns', job.waitlist)
    call('ZADD', turns, 'NX', call('ZRANGE', turns, 0, 0, 'WITHSCORES')[2] or 0, job.tenant or '')
  end
  call('SADD', key('waitlists'), job.waitlist)
end
